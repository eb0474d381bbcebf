# Shared by run and full: which sections each has, what they need installed, and how they are run.
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"

# The slowest come first, so that no core is left waiting at the end.
gate=(lint tests python asan shim clang nvcc compiled tsan bfloat16 site)
beyond_gate=(nvcc-all slow examples tidy-old programs newest-gcc shim-asan clang14 avx512 neon clang-more
  packages newest-clang gpu-check shim-more debug demo-gpu gcc-xsimd windows shim-tsan libc++ links pytorch demo
  learning asan-quick ubsan-gcc budget firmware other-targets)

install_packages() {
  (($(dpkg-query --show --showformat='${Status}\n' "$@" 2>/dev/null | grep -c 'ok installed') < $#)) || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

install_for_gate() {
  install_packages g++ make cmake git pkg-config binutils python3-venv libxsimd-dev libxtensor-dev doctest-dev \
    libeigen3-dev clang-19 libclang-rt-19-dev clang-format-19 clang-tidy-19 qemu-user libopenmpi-dev openmpi-bin
  python3 -m venv "$build/tools/python"
  "$build/tools/python/bin/pip" install --quiet ruff==0.17.8 mypy==2.5.0
}

install_beyond_gate() {
  install_packages clang-14 libc++-19-dev libc++abi-19-dev g++-aarch64-linux-gnu g++-mingw-w64-x86-64-posix \
    wine wine64 gcc-arm-none-eabi libstdc++-arm-none-eabi-newlib libnewlib-arm-none-eabi
  "$build/tools/python/bin/pip" install --quiet conan==2.35.0
  # Several sections use each of these, and two must not fetch one at once.
  provide_onnx
  provide_onnxruntime
  configure fetched tests -DFUSEGRAD_IGNORE_INSTALLED=ON -DFUSEGRAD_TESTS=values
}

# Keeps a section's output together, and notes a failure.
run_logged() {
  local result=passed
  echo "==== $1 starts"
  "$root/.ci/section" "$1" </dev/null >"$logs/$1.log" 2>&1 || { result=FAILED && echo "$1" >>"$logs/failed"; }
  flock "$logs" sed -e "1i ==== the output of $1" -e '/ warnings generated/d' "$logs/$1.log"
  echo "---- $1 $result in $SECONDS s" | tee -a "$logs/summary"
}

# Runs two sections at a time, each on half of the cores, as none keeps all of them busy.
run_sections() {
  local name installs=install_for_gate
  for name; do
    [[ " ${gate[*]} " != *" $name "* ]] || continue
    [[ " ${beyond_gate[*]} " == *" $name "* ]] ||
      die "\"$name\" is no section"$'\n'"the gate: ${gate[*]}"$'\n'"beyond it: ${beyond_gate[*]}"
    installs="install_for_gate install_beyond_gate"
  done
  echo "==== installing"
  for name in $installs; do $name; done
  echo "---- installed in $SECONDS s"
  (($# > 1)) || exec "$root/.ci/section" "$1"

  export root logs=$build/ci
  export -f run_logged
  mkdir -p "$logs"
  rm -f "$logs"/{summary,failed}
  printf '%s\n' "$@" | CMAKE_BUILD_PARALLEL_LEVEL=$(((jobs + 1) / 2)) xargs -P 2 -n 1 bash -c 'run_logged "$1"' -

  echo "==== $SECONDS s in all"
  cat "$logs/summary"
  [[ ! -f $logs/failed ]] || die "these failed, and their output is in $logs: $(xargs <"$logs/failed")"
}
