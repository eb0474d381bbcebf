#!/usr/bin/env bash
# The single header, copied alone: single_header.sh alone|mixed_flags|debug_apart COMPILER [FLAGS...]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
check=$1
shift
compile=("$@" -std=c++20 -Wall -Wextra -Werror -DFG_SYSTEM_HEADER=0)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$here"/../../single_include/fusegrad.hpp "$here"/{model.hpp,unit.cpp,two_units.cpp} .

fail() {
  echo "$*" >&2
  exit 1
}

# Several units link and agree, and the compiler says nothing. The first has only the core, from a
# renamed copy, before it meets the other.
alone() {
  mkdir vendor && cp fusegrad.hpp vendor/renamed.h
  "${compile[@]}" -O2 -DUNIT=first_unit -DFG_CORE -Ivendor -include renamed.h -c unit.cpp -o first.o 2>messages || fail "$(cat messages)"
  "${compile[@]}" -O2 -DUNIT=second_unit -DFG_DISPATCH=0 unit.cpp two_units.cpp first.o -o app 2>>messages
  [[ ! -s messages ]] || fail "$(cat messages)"
  ./app >printed
  read -r first second <printed || fail "the program printed nothing"
  [[ $first =~ ^-?[0-9] && $second =~ ^-?[0-9] ]] || fail "expected two numbers, but got: $first $second"
  [[ $(printf '%.4f' "$first") == $(printf '%.4f' "$second") ]] || fail "$first differs from $second"
}

# At -O0 nothing is inlined, so the linker would swap any kernel that two units both name.
mixed_flags() {
  grep -qw avx2 /proc/cpuinfo || exit 77
  compile+=(-DFG_OPTIMIZE_DEBUG=0)
  "${compile[@]}" -DUNIT=second_unit -DFG_DISPATCH=1 -c unit.cpp -o wider.o
  "${compile[@]}" -DUNIT=first_unit -c unit.cpp -o sse2.o
  "${compile[@]}" -DUNIT=second_unit -mavx2 -mfma -c unit.cpp -o avx2.o
  "${compile[@]}" -c two_units.cpp
  "${compile[@]}" two_units.o sse2.o avx2.o -o one_order
  "${compile[@]}" two_units.o avx2.o sse2.o -o other_order
  read -r first second < <(./one_order)
  [[ $(./other_order) == "$first $second" ]] || fail "the order of linking changed a result"
  [[ $first != "$second" ]] || fail "both units ran the same kernels"

  symbols() { nm --defined-only --extern-only "$1" | awk '{print $3}' | sort; }
  # A shared function may neither compute on registers nor name an instruction set's code.
  for unit in avx2.o wider.o; do
    comm -12 <(symbols sse2.o) <(symbols $unit) >shared
    [[ -s shared ]] || fail "no symbols were read"
    objdump --disassemble --reloc $unit | awk '
      NR == FNR { shared["<" $1 ">:"]; next }
      /^Disassembly/ { inside = "" }
      /^[0-9a-f]+ </ { inside = $2 in shared ? $2 : "" }
      inside != "" && /R_X86_64.*[0-9](avx2|sse2_and_wider)|v(fmadd[0-9]+|add|mul)p[sd]/ { print inside; found = 1 }
      END { exit found }' shared - || fail "$unit shares these kernels"
  done
}

# g++ optimises the library in a Debug unit too, whose kernels must still keep symbols of their own.
debug_apart() {
  printf '#include "fusegrad.hpp"\nvoid named_after(fg::kit::ThisIsa) {}\n' >name.cpp
  symbol() { "${compile[@]}" "$1" -DFG_NO_XSIMD -DFG_DISPATCH=0 -c name.cpp && nm name.o | grep -o '[^ ]*named_after.*'; }
  debug=$(symbol -O0)
  optimised=$(symbol -O2)
  [[ $debug != "$optimised" ]] || fail "a Debug unit and an optimised one share $debug"
}

"$check"
