#!/usr/bin/env bash
# What nvcc makes of a step for sm_90, which needs no GPU: gpu_code.sh NVCC
set -euo pipefail
source "$(dirname "$0")/../../scripts/common.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"$1" -std=c++20 -O2 -arch=sm_90 --use_fast_math -I"$root/include" -Xptxas=-v --keep -cubin \
  "$root/tests/compile/gpu_code.cu" 2>report || { cat report && exit 1; }

# A line for each kernel of tiles, in float or bfloat16, with its blocks on a multiprocessor.
awk '/^\.(visible |weak )?\.?entry/ { sub(/\(.*/, "", $NF); name = $NF }
     /^\.minnctapersm/ { blocks[name] = $2 }
     /mma\.sync.*bf16/ { ++products[name] }
     /ldmatrix/ { ++fragments[name] }
     /bar\.sync/ { ++barriers[name] }
     /cp\.async\.cg\.shared\.global.*, 16/ { ++copies[name] }
     /(lg2|sin|cos)\.approx/ { ++inexact[name] }
     FILENAME == "report" && /Compiling entry/ { split($0, quoted, "\047"); name = quoted[2]; seen[name] = 1 }
     FILENAME == "report" && /stack frame/ && !(name in stack) { stack[name] = $1; spills[name] = $5 }
     FILENAME == "report" && /Used .* registers/ { registers[name] = $5 }
     END {
       for (name in seen) {
         if (name ~ /formulas/) printf "formulas inexact=%d\n", inexact[name]
         if (name ~ /run_tiles/)
           printf "tiles blocks=%d registers=%d stack=%d spills=%d wide_copies=%d tensor_products=%d ldmatrix=%d barriers=%d\n",
             blocks[name], registers[name], stack[name], spills[name], copies[name], products[name], fragments[name],
             barriers[name]
       }
     }' gpu_code.ptx report | sort | tee kernels

expect() { (($(grep -cE "$2" kernels) == $1)) || die "$1 of these should match \"$2\""; }
expect 4 '^tiles .* stack=0 spills=0 wide_copies=[1-9]'
expect 2 'blocks=2 registers=([0-9]{2}|1[01][0-9]|12[0-8]) '
expect 2 'tensor_products=[1-9][0-9]* ldmatrix=[1-9]'
expect 1 '^formulas inexact=0'

most_barriers() { sed -n "s/.* tensor_products=$1.* barriers=//p" kernels | sort -n | tail -1; }
((10 * $(most_barriers '[1-9]') <= 13 * $(most_barriers 0))) || die "bfloat16 has over 1.3 times the barriers of float"
