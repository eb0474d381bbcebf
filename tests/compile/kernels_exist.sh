#!/usr/bin/env bash
# nvcc and the host compiler each trace a function. If they disagree, the host launches a kernel
# that was never compiled, which otherwise shows only on a GPU: kernels_exist.sh PROGRAM
set -euo pipefail
symbols=$(nm "$1" | awk '{ print $NF }' | sed 's/3gpuL/3gpu/; s/8for_eachL/8for_each/')  # L marks internal linkage.
ours='2fg6detail3gpu(9run_tiles|13update_arrays)[BI]'
thrusts='3cub[0-9A-Z_]+6detail8for_each13static_kernelI.*2fg6detail3gpu'
launched=$(grep -E "^_ZN($ours|$thrusts)" <<<"$symbols" | grep -vF . | sort -u) || true
[[ -n $launched ]] || { echo "$1 launches no kernel" && exit 1; }
# Each compiled kernel is registered under its name.
missing=$(comm -23 <(echo "$launched") <(strings -n 20 -d "$1" | sort -u))
[[ -z $missing ]] || { echo "not compiled for the GPU: $(cut -c1-300 <<<"$missing")" && exit 1; }
