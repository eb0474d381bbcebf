# scripts/site builds this. It gathers the pages, and the sources that they link to, in one folder.
site_name: fusegrad
docs_dir: !ENV FUSEGRAD_SITE_SOURCE
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
extra_css: [docs/site.css]
plugins:
  - search:
      separator: '[\s\-:;,.(){}\[\]]+|&[lg]t;'  # so that `export_onnx` finds `fg::export_onnx(path)`
markdown_extensions:
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences

nav:
  - Overview: README.md
  - Tutorials:
      - docs/balance-a-pendulum.md
      - docs/identify-and-control.md
      - docs/learn-to-hover.md
      - docs/fit-a-network.md
  - Guides:
      - Setting up:
          - docs/installing.md
          - docs/compile-time.md
          - docs/platforms.md
          - docs/coming-from-pytorch.md
          - docs/coming-from-ceres.md
      - Writing functions:
          - docs/functions.md
          - docs/linear-algebra.md
          - docs/loops.md
          - docs/odes-and-roots.md
          - docs/derivatives.md
          - docs/eigen.md
          - docs/arrays.md
      - Training:
          - docs/training.md
          - docs/layers.md
          - docs/optimizers.md
          - docs/data.md
          - docs/table-files.md
          - docs/checkpoints.md
      - Control:
          - docs/reinforcement-learning.md
          - docs/control.md
          - docs/state-limits.md
          - docs/least-squares.md
      - Models in and out:
          - docs/onnx-import.md
          - docs/converting.md
          - docs/onnx-export.md
          - docs/deployment.md
          - docs/casadi.md
      - Going faster:
          - docs/fusion.md
          - docs/bfloat16.md
          - docs/gpu.md
          - docs/gpu-check.md
          - docs/distributed.md
  - Reference:
      - docs/reference.md
      - docs/guarantees.md
      - docs/examples.md
      - docs/performance.md
      - docs/upgrading.md
  - Development:
      - docs/architecture.md
      - docs/extending.md
      - CONTRIBUTING.md
