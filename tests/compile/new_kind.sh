#!/usr/bin/env bash
# A new kind of node does not compile until every pass and back end has a rule: new_kind.sh COMPILER
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$root/include/fusegrad" "$work"
kinds=$work/fusegrad/compiler/graph/kinds.hpp

# expect HEADER PATTERN...: the errors in that header match each pattern.
expect() {
  local pattern
  printf '#include <fusegrad/%s>\n%s\n' "$1" "${program-}" | "$compiler" -std=c++20 -Wall -Werror -DFG_NO_XSIMD -I"$work" -fsyntax-only \
    -include "$root/tests/support/cuda_shim.hpp" -x c++ - 2>"$work/errors" && echo "$1 compiled" && exit 1
  for pattern in "${@:2}"; do
    grep -qE "$pattern" "$work/errors" || { cat "$work/errors" && echo "no error matches $pattern" && exit 1; }
  done
}

compiler=$1
sed -i 's/^  literal, argument,/  novel, literal, argument,/' "$kinds"
expect compiler/graph/kinds.hpp 'kinds.hpp.* error: .*novel'

sed -i 's/^    case Kind::literal: /    case Kind::novel: return {"novel", Form::alone, Home::own};\n&/' "$kinds"
program='void use() { fg::export_c("", "", fg::Linear<1, 1>{}); }'
expect fusegrad.hpp 'propagate.hpp.* error: .*novel' 'forward.hpp.* error: .*novel' 'c_writer.hpp.* error: .*novel' \
  'error: .*KernelFor<.*(novel|Kind\)0)' 'error: .*StageFor<.*(novel|Kind\)0)'
