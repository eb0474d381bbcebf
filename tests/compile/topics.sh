#!/usr/bin/env bash
# The headers by topic: topics.sh small_core|alone|together COMPILER [FLAGS...]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
check=$1
shift
compile=("$@" -std=c++20 -Wall -Wextra -Werror -I"$root/include")
topics=(core io solve arrays export inspect threads)

fail() {
  echo "$*" >&2
  exit 1
}

# Of the files that the source on standard input reads, those that the core does without.
heavy() {
  "${compile[@]}" "$@" -M -x c++ - | tr ' ' '\n' | sort -u |
    sed -nE '\#/(algorithm|atomic|cmath|filesystem|functional|iterator|memory|thread)$|/fusegrad/(language/arrays|toolboxes/(io|solve|inspect)|backends/c)/#p'
}

small_core() {
  [[ $(heavy <<<'#include <fusegrad/io.hpp>') == *toolboxes/io/* ]] || fail "no includes were read"
  for flags in -O0 -O2 "-O2 -DFG_DISPATCH=0"; do
    # Some standard libraries, and some versions of xsimd, include such a header themselves.
    others=$(printf '#include <%s>\n' array span stdexcept string tuple vector)
    read_by_core=$("${compile[@]}" $flags -M -x c++ - <<<'#include <fusegrad/core.hpp>')
    [[ $read_by_core != *xsimd/xsimd.hpp* ]] || others+=$'\n#include <xsimd/xsimd.hpp>'
    unavoidable=$(heavy $flags <<<"$others")
    for source in '#include <fusegrad/core.hpp>' $'#define FG_CORE\n#include "'"$root"'/single_include/fusegrad.hpp"'; do
      found=$(heavy $flags <<<"$source")
      found=$(comm -23 <(echo "$found") <(echo "$unavoidable"))
      [[ -z $found ]] || fail "with $flags, $source reads $found"
    done
  done
  found=$(heavy -O2 -DFG_COMPILED <<<'#include <fusegrad/fusegrad.hpp>')
  for header in algorithm atomic cmath filesystem functional iterator memory thread; do
    grep -q "/$header\$" <<<"$found" || fail "programs rely on fusegrad.hpp for <$header>"
  done
}

# Uses these topics, with their headers in this order, after the hosts' macros.
use() {
  local flags=(-include "$root/tests/packages/host_macros.hpp") topic
  for topic; do flags+=("-DUSE_$topic" -include "fusegrad/$topic.hpp"); done
  "${compile[@]}" -DFG_NO_XSIMD -DFG_TILES_ONLY "${flags[@]}" -fsyntax-only "$here/topics.cpp" || fail "with $*"
}

alone() {
  for topic in "${topics[@]}"; do use "$topic"; done
}

# Against the order in which fusegrad.hpp reads them.
together() {
  use export inspect io solve arrays threads core control rl fusegrad
}

"$check"
