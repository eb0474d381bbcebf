#!/usr/bin/env bash
# Shows that the shim catches a missing barrier: each one is removed in turn from a copy of the
# headers, and the tests must fail under TSan. Among 256 threads TSan now and then misses a race, so
# repeat a run that reports a miss. It takes minutes, so it is run by hand:
# missing_barrier.sh [COMPILER]
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
compile=("${1-clang++-19}" -std=c++20 -O0 -fsanitize=thread -DFG_NO_XSIMD -DTEST_ON_GPU
  -DFG_TILES_ONLY -DTEST_REFERENCE_DIR="\"$root/tests/reference\"")
"${compile[@]}" -c "$root/tests/support/main.cpp" -o "$work/main.o"

missed=0
while IFS=: read -r file line; do
  rm -rf "$work/include" && cp -r "$root/include" "$work"
  sed -i "${line}s/__syncthreads()/void()/" "$work${file#"$root"}"
  "${compile[@]}" -I"$work/include" -include "$root/tests/support/cuda_shim.hpp" \
    "$root/tests/cuda_test.cpp" "$work/main.o" -o "$work/test"
  verdict="caught by a result or a crash"
  TSAN_OPTIONS=halt_on_error=1 timeout 120 "$work/test" >"$work/report" 2>&1 && verdict="not caught" missed=1
  ! grep -q 'ThreadSanitizer: data race' "$work/report" || verdict="caught as a race"
  echo "$verdict: ${file#"$root"/}:$line"
done < <(grep -rn '__syncthreads()' "$root/include" | cut -d: -f1,2)
exit $missed
