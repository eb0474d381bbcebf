#!/usr/bin/env bash
# Runs an example and checks its result line: examples.sh NAME FOLDER_OF_PROGRAMS
set -euo pipefail
programs=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "$*" >&2
  exit 1
}

# holds RESULT_LINE CONDITION, where the condition names keys as v["key"]. Each of them must be there,
# as a finite number.
holds() {
  echo "$1"
  for key in $(grep -oE '"[a-z0-9_]+"' <<<"$2" | tr -d '"'); do
    [[ "$1 " =~ \ $key=-?[0-9]+(\.[0-9]*)?(e[-+]?[0-9]+)?\  ]] || fail "expected a number for $key"
  done
  awk -F'[ =]' '{ for (i = 2; i < NF; i += 2) v[$i] = $(i + 1) + 0; exit !($1 == "result:" && '"$2"') }' <<<"$1" ||
    fail "expected $2"
}

# The check above, on lines that must not pass it.
checks() {
  holds "result: a=-1.5e-07 b=2" 'v["a"] < 1 && v["b"] == 2'
  for line in "" "result: b=0" "result: ba=0" "result: a=nan" "result: a=-nan" "result: a=-inf" "result: a=" "result: a=2"; do
    ! (holds "$line" 'v["a"] < 1') >/dev/null 2>&1 || fail "accepted: $line"
  done
}

# refuses MESSAGE COMMAND...
refuses() {
  ! "${@:2}" 2>"$work/error" || fail "accepted: ${*:2}"
  grep -qF -- "$1" "$work/error" || fail "expected \"$1\" in: $(cat "$work/error")"
}

hover() {
  holds "$("$programs/hover" --seed 1 | tail -1)" 'v["return"] >= 200 && v["crashes"] < 0.05 && v["seconds"] > 0'
}

cartpole() {
  holds "$("$programs/cartpole" --seed 1 --threads 2 | tail -1)" 'v["return"] >= 475'
}

pendulum() {
  holds "$("$programs/pendulum" --seed 3 | tail -1)" 'v["return"] >= -155 && v["return"] < -100'
  [[ $("$programs/pendulum" --help) == usage:* ]] || fail "no usage"
  refuses "--seed needs a whole number" "$programs/pendulum" --seed x
  refuses "unknown or repeated argument" "$programs/pendulum" --speed
}

planner() {
  line=$("$programs/planner" | tail -1)
  holds "$line" 'v["loss"] <= v["constant_loss"] - 0.5 && v["cr_error"] < 1e-3'
  holds "$line" 'v["constant_loss"] > 72.4 && v["constant_loss"] < 72.52'
  # It trains once. A difference between threads or ranks shows in the bits of the first updates.
  line=$("$programs/planner" --threads 3 --updates 2 | tail -1)
  [[ $("$programs/planner" --threads 2 --updates 2 | tail -1) == "$line" ]] || fail "threads changed the result"
  if [[ -x $programs/planner_mpi ]]; then
    [[ $("$(dirname "$0")/../scripts/ranks" 3 "$programs/planner_mpi" --updates 2 | tail -1) == "$line" ]] ||
      fail "ranks changed the result"
  fi
  refuses "at least 1" "$programs/planner" --threads 0
}

pinn() {
  holds "$("$programs/pinn" --seed 1 | tail -1)" 'v["relative_error"] > 0 && v["relative_error"] < 0.01'
}

mpc() {
  holds "$("$programs/mpc" --seed 1 | tail -1)" 'v["final_angle"] < 0.02 && v["swings"] > 1 && v["step_us"] > 0'
}

obstacles() {
  holds "$("$programs/obstacles" --seed 1 | tail -1)" \
    'v["distance"] < 0.1 && v["distance"] < v["distance_unlearned"] / 3 && v["clearance"] > -0.002 && v["worst_us"] >= v["median_us"]'
}

shooting() {
  holds "$("$programs/shooting" --seed 1 | tail -1)" 'v["relative_error"] < 1e-3 && v["optimum"] > 0'
}

quadrotor() {
  holds "$("$programs/quadrotor" --seed 1 | tail -1)" 'v["drift_mm"] < 0.15 * v["without_residual_mm"]'
}

sac() {
  holds "$("$programs/sac" --seed 1 | tail -1)" 'v["return"] >= -175 && v["return"] < -100 && v["seconds"] > 0'
}

# The tests build it for two inputs. A lightly damped spring has one output that is linear, and one that
# is not; each has a deviation of about 1.
sysid() {
  awk 'BEGIN { srand(1); print "u,w,y,z"; for (t = 0; t < 900; t++) { u = 2 * rand() - 1; w = sin(t / 9)
    print u "," w "," x + 5 + 0.02 * (rand() - 0.5) "," x + 0.3 * x * x; v += 0.3 * u + 0.1 * w - 0.05 * v - 0.2 * x; x += v } }' >"$work/record.csv"
  run=("$programs/sysid" "$work/record.csv" --input u --input w --updates 49 --save "$work/model")
  ranges=(--rows :600 --test-rows 600:)
  "${run[@]}" --output y "${ranges[@]}" >"$work/log"
  holds "$(tail -1 "$work/log")" 'v["rmse"] < 0.008'
  grep -q "the linear model stays" "$work/log" || fail "a network was chosen for a linear system"
  [[ -s $work/model ]] || fail "no model was saved"
  holds "$("${run[@]}" --output z "${ranges[@]}" | tail -1)" 'v["rmse"] < 0.1'
  tests=(--test-input u --test-input w)
  holds "$("${run[@]}" --output y --rows :600 "${tests[@]}" --test-output y | tail -1)" 'v["rmse"] < 0.008'
  refuses "--test-input is missing" "${run[@]}" --output y
  refuses "--test-output is missing" "${run[@]}" --output y "${tests[@]}"
  refuses "y3" "${run[@]}" --output y "${tests[@]}" --test-output y3
  refuses "has 900 rows" "${run[@]}" --output y --rows 0:2000 --test-rows 600:
}

ensemble() {
  holds "$("$programs/ensemble" | tail -1)" 'v["same_bits"] == 1 && v["spread_outside"] > 3 * v["spread_inside"]'
}

autoencoder() {
  "$programs/autoencoder" --seed 1 >"$work/log"
  holds "$(tail -1 "$work/log")" 'v["explained"] > 0.9 && v["pca_explained"] > 0.5 && v["pca_explained"] < 0.9'
  reduced=$(sed -n 's/^wrote \(.*\.npy\)$/\1/p' "$work/log")
  [[ $("$programs/fit_widths" "$reduced" --outputs 2) == 18_2 ]] || fail "fit does not take the reduced table"
  write_table
  refuses "takes 54 columns, but the table has 4" "$programs/autoencoder" "$work/table.csv"
}

gan() {
  unbroken=$("$programs/gan" | tail -1)
  holds "$unbroken" 'v["modes"] == 8 && v["steps"] == 6000'
  run=("$programs/gan" --checkpoint "$work/run")
  holds "$("${run[@]}" --stop-at 37 | tail -1)" 'v["modes"] < 8 && v["steps"] == 37'
  mkfifo "$work/progress"
  "${run[@]}" >"$work/progress" &
  { read -r _ && read -r _ && kill -INT $! && cat; } <"$work/progress" >"$work/log"
  holds "$(tail -1 "$work/log")" 'v["steps"] >= 500'
  [[ $("${run[@]}" | tail -1) == "$unbroken" ]] || fail "resuming changed the result"
  echo "not a checkpoint" >"$work/run"
  refuses "not a safetensors file" "${run[@]}"
  grep -q "not a checkpoint" "$work/run" || fail "the file was overwritten"
}

deploy() {
  holds "$("$programs/deploy" --ticks 200 | tail -1)" 'v["max_error"] < 1e-5 && v["median_ns"] > 0 && v["p99_ns"] >= v["median_ns"]'
}

# The tests build it for three inputs and one output. One input here is constant.
write_table() {
  awk 'BEGIN { print "a,b,c,y"; for (i = 0; i < 1000; i++) { a = sin(i); b = cos(7 * i)
    print a "," 1000 + b ",5," 50 * a * b } }' >"$work/table.csv"
}

fit() {
  write_table
  [[ $("$programs/fit_widths" "$work/table.csv" --outputs 1) == 3_1 ]] || fail "wrong widths"
  holds "$("$programs/fit_3_1" "$work/table.csv" --outputs 1 | tail -1)" 'v["test_mse"] < 0.01'
  refuses "No such file" "$programs/fit_widths" "$work/missing.csv" --outputs 1
  refuses "leaves no inputs" "$programs/fit_widths" "$work/table.csv" --outputs 4
  echo "1,2,oops,4" >>"$work/table.csv"
  refuses "line 1002, column 3" "$programs/fit_widths" "$work/table.csv" --outputs 1
}

# Without a GPU, it checks what they say, and counts as skipped.
# The surface's variance is 0.25.
device_vector() { holds "$("$programs/device_vector_gpu" | tail -1)" 'v["mse"] < 0.02'; }

on_gpu() {
  write_table
  fit=("$programs/fit_3_1_gpu" "$work/table.csv" --outputs 1 --gpu)
  if ! nvidia-smi >/dev/null 2>&1; then
    refuses "no GPU" "$programs/planner_gpu" --gpu
    refuses "no GPU" "${fit[@]}"
    refuses "no GPU" "$programs/device_vector_gpu"
    [[ ! -x $programs/autoencoder_gpu ]] || refuses "no GPU" "$programs/autoencoder_gpu" --gpus 0,1,2,3
    exit 77
  fi
  device_vector
  holds "$("$programs/planner_gpu" --gpu | tail -1)" 'v["loss"] <= v["constant_loss"] - 0.5 && v["cr_error"] < 1e-3'
  holds "$("${fit[@]}" | tail -1)" 'v["test_mse"] < 0.01'
  [[ ! -x $programs/autoencoder_gpu ]] ||
    holds "$("$programs/autoencoder_gpu" --gpus "$(seq -s, 0 $(($(nvidia-smi -L | grep -c ^GPU) - 1)))" | tail -1)" 'v["explained"] > 0.9'
}

"$1"
