#!/usr/bin/env bash
# Runs an unpacked bundle (see bundle.py) on a GPU host.
# Set BYTEFUSION_BENCH_NVCOMP to the path of libnvcomp.so.6 to measure beside it.
# Usage: gpu-check.sh [tests] [hosts] [sanitize] [bench]; without arguments, all four.
# `hosts` needs a Python with the packages of hosts/python/tests/requirements.txt.
set -euo pipefail
cd "$(dirname "$0")/.."

export BYTEFUSION_BIN=$PWD/bin/bytefusion BYTEFUSION_BALLISTA_BIN=$PWD/bin/bytefusion-ballista
ignored=(--include-ignored --skip stores:: --skip outside::)
if [ -d data ]; then
  export BYTEFUSION_TEST_DATA=$PWD/data BYTEFUSION_BENCH_CORPUS=data/corpus PATH=$PATH:$PWD/bin
  ignored=(--include-ignored --skip stores::)
fi

tests() {
  for suite in kernels sql command; do
    BYTEFUSION_DEVICE=gpu "bin/test-$suite" --quiet "${ignored[@]}"
  done
}

hosts() {
  BYTEFUSION_DEVICE=gpu bin/test-cluster --quiet --include-ignored
  BYTEFUSION_DEVICE=gpu PYTHONPATH=$PWD/python:${PYTHONPATH:-} python3 -m pytest -q -m '' hosts/python/tests
}

# Starts a part of a suite under each of the tools before `--`. They mostly keep a core busy, so they
# run side by side.
runs=()
pinned=()
under() {
  local suite=$1 tools=()
  shift
  while [ "$1" != -- ]; do tools+=("$1"); shift; done
  for tool in "${tools[@]}"; do
    BYTEFUSION_DEVICE=gpu BYTEFUSION_SANITIZE=1 PROPTEST_CASES=2 \
      "${pinned[@]}" compute-sanitizer --tool "$tool" --error-exitcode 1 \
      "bin/test-$suite" --test-threads 1 "${ignored[@]}" "${@:2}" > "logs/$tool-${#runs[@]}" 2>&1 &
    runs+=($!)
  done
}

failed=0
finish() {
  for run in "${runs[@]:$1}"; do
    wait "$run" || failed=1
  done
}

sanitize() {
  rm -rf logs && mkdir logs
  local all=(memcheck initcheck racecheck synccheck)
  local large=(--skip gpu:: --skip gibibytes --skip equihash_144 --skip equihash_200 --skip 100_000
    --skip an_index_is_chosen --skip several_blocks_and_rounds --skip every_code_point)
  under kernels memcheck initcheck synccheck -- --skip codec:: --skip search:: --skip sketch:: \
    --skip snappy:: "${large[@]}"
  for family in bits bytes encoding pipeline; do
    under kernels racecheck -- "$family::" "${large[@]}"
  done
  for family in search sketch snappy; do
    under kernels "${all[@]}" -- "$family::" "${large[@]}"
  done
  under sql "${all[@]}" -- load::a_tiny load::large_batches
  # initcheck reports false errors while several threads allocate and free.
  under sql memcheck initcheck -- fusion:: --skip shared_by_threads --skip small_device_memory
  under sql memcheck racecheck synccheck -- pages::damage pages::generated pages::writers \
    --skip large_chunks --skip small_device_memory --skip within_its_memory
  finish 0

  # The codecs' kernels run for long, and every launch of the others would wait for them.
  local started=${#runs[@]}
  under kernels "${all[@]}" -- reach_every_kernel
  under kernels memcheck -- codec::round_trips::long_values codec::round_trips::values_of
  under sql "${all[@]}" -- pages::structs::a_field_is_null
  # This one has several threads, and one core keeps initcheck right.
  local pinned=(taskset -c 0)
  under sql memcheck initcheck -- cache::a_hit
  finish "$started"
  grep -E '^(test result|=====)' logs/*
  for tool in "${all[@]}"; do
    for kernel in $(grep -ohP '\.entry \K\w+' kernels/ptx/*); do
      grep -qw "launching $kernel" "logs/$tool"-* || { echo "$tool never saw $kernel"; failed=1; }
    done
  done
  return "$failed"
}

bench() {
  bin/bench --bench
}

[ $# -gt 0 ] || set -- tests hosts sanitize bench
for step in "$@"; do
  case $step in
    tests | hosts | sanitize | bench) "$step" ;;
    *) echo "unknown step '$step'; there are tests, hosts, sanitize and bench" >&2; exit 2 ;;
  esac
done
