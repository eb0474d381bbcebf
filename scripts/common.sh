# Shared by the scripts beside it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${FUSEGRAD_BUILD_DIR:-$root/build}
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}

die() {
  echo "$(basename "$0"): $*" >&2
  exit 2
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || {
    echo "$output" >&2
    return 1
  }
}

# configure FOLDER PARTS [CMAKE ARGUMENTS...]
configure() {
  local folder=$build/$1 parts=$2
  shift 2
  command -v cmake >/dev/null || die "CMake 3.21 or later is needed, and was not found"
  [[ -f $folder/CMakeCache.txt ]] || echo "Setting up $folder" >&2
  quietly cmake -S "$root" -B "$folder" -DFUSEGRAD_PARTS="$parts" \
    -DFUSEGRAD_DEPENDENCY_DIR="$build/dependencies" "$@"
}

# The same with nvcc, for the first GPU or else for sm_90. CUDAARCHS names others.
configure_for_gpu() {
  local nvcc capability
  nvcc=${CUDACXX:-$(command -v nvcc || echo /usr/local/cuda/bin/nvcc)}
  [[ -x $nvcc ]] || die "no GPU code can be built: nvcc 13 or later is needed, and was not found"
  capability=$(nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) || capability=90
  configure "$@" -DFUSEGRAD_CUDA=ON -DFUSEGRAD_XSIMD=OFF -DCMAKE_CUDA_COMPILER="$nvcc" \
    -DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-${capability/./}}"
}

# provide_conda FOLDER PACKAGE sets `prefix`, which stays empty without micromamba.
provide_conda() {
  prefix=$build/dependencies/$1
  if [[ ! -d $prefix ]] && command -v micromamba >/dev/null; then
    quietly micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge \
      "$2" || echo "$2 could not be installed" >&2
  fi
}

# provide_python FOLDER REQUIREMENTS_FILE sets `venv`.
provide_python() {
  local wanted
  venv=$build/$1 wanted=$(cat "$2")
  [[ $(cat "$venv/requirements.txt" 2>/dev/null) != "$wanted" ]] || return 0
  echo "Installing Python packages into $venv" >&2
  quietly python3 -m venv "$venv"
  quietly "$venv/bin/pip" install -r <(echo "$wanted")
  echo "$wanted" >"$venv/requirements.txt"
}

# Sets `venv` and its `packages`.
provide_mujoco() {
  provide_python mujoco <(printf '%s\n' mujoco==4.2.0 gymnasium==1.4.0 imageio)
  packages=$("$venv/bin/python" -c 'import site; print(site.getsitepackages()[0])')
}

provide_onnxruntime() { provide_conda conda-onnxruntime 'onnxruntime-cpp=*=*cpu*'; }

# Sets `pytorch` to a Python that has PyTorch, which it installs into the build folder.
provide_pytorch() {
  local prefix=$build/tools/torch
  pytorch=$prefix/bin/python
  ! "$pytorch" -c 'import numpy, safetensors, torch' 2>/dev/null || return 0
  echo "Installing PyTorch into $prefix"
  if command -v micromamba >/dev/null; then  # Its build for the processor is a tenth of PyPI's size.
    quietly micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge \
      'pytorch=*=cpu_generic*' safetensors numpy packaging pip
  else
    quietly python3 -m venv "$prefix"
    quietly "$prefix/bin/pip" install torch safetensors numpy packaging
  fi
}

# has_mpi FOLDER
has_mpi() { grep -q '^FUSEGRAD_HAS_MPI:INTERNAL=ON' "$build/$1/CMakeCache.txt"; }
no_mpi="CMake found no MPI; install Open MPI (Debian: libopenmpi-dev)"

# Starts a section of the output, and says how long the one before took.
section() {
  [[ -z ${section_name-} ]] || printf -- '---- %d s for %s\n' $((SECONDS - section_start)) "$section_name"
  section_name=$1 section_start=$SECONDS
  printf '\n==== %s (at %d s)\n' "$1" "$SECONDS"
}

# build_target FOLDER TARGET
build_target() {
  quietly cmake --build "$build/$1" --parallel "$jobs" --target "$2"
}

# PyTorch, with ONNX and its runtime beside it.
provide_onnx() {
  provide_pytorch
  quietly "$pytorch" -m pip install onnx==1.24.0 onnxruntime==1.32.0
}

# Prints the C++ of a page of the manual.
program_of() { awk '/^```/ { inside = 0 } inside; /^```cpp/ { inside = 1 }' "$root/$1"; }

# write_drawn_programs FOLDER gives scripts/drawing/ the manual's programs, without their main.
write_drawn_programs() {
  program_of README.md | sed '/^int main/,$d' >"$1/readme.hpp"
  program_of docs/identify-and-control.md | sed '/^constexpr double goal/,$d' >"$1/tanks.hpp"
}
