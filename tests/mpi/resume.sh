#!/usr/bin/env bash
# A run moves between 4 ranks, 3, 2 and none, and loses ranks on the way: resume.sh PROGRAM
set -euo pipefail
ranks=$(dirname "$0")/../../scripts/ranks
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fail() { echo "$*" >&2 && exit 1; }

"$1" "$work/unbroken" 30 alone
"$ranks" 4 "$1" "$work/run" 7
! "$ranks" 3 "$1" "$work/run" 15 kill 2>/dev/null || fail "the job outlived a killed rank"
! "$ranks" 2 "$1" "$work/run" 20 exit 2>"$work/said" || fail "the job outlived a rank that left"
grep "rank 1 has dropped" "$work/said"
cp "$work/run" "$work/at20"
"$1" "$work/run" 30 alone
cmp "$work/run" "$work/unbroken"
"$1" "$work/twenty" 20 alone
cmp "$work/at20" "$work/twenty"
