#!/usr/bin/env bash
# Everything that needs a GPU, offline, with the Python at hand, in two runs of at most nine minutes each:
#   ci/gpu.sh OUTDIR [first|second] [--tiny]
# Results land in OUTDIR/first or OUTDIR/second as they come, and a failed step does not stop the next.
# --tiny is for ci/rehearse_gpu.sh: tiny data and few tests.
set -uo pipefail

[[ $# -ge 1 && "${2:-first} ${3:-}" =~ ^(first|second)\ (--tiny)?$ ]] ||
  { echo "usage: ci/gpu.sh OUTDIR [first|second] [--tiny]" >&2; exit 2; }
run=${2:-first} tiny=${3:-} python=${PYTHON:-python3}
mkdir -p "$1/$run" && out=$(cd "$1/$run" && pwd) && cd "$(dirname "$0")/.." || exit 2
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1 XLA_PYTHON_CLIENT_PREALLOCATE=false
export PATH="$PATH:${CUDA_HOME:-/usr/local/cuda}/bin"
unset CI # under which a missing optional package would stop the tests

"$python" -m tests.cuda.requirements || exit 2
kernels=$("$python" -m tests.cuda.kernel_pattern) || exit 2

readonly BUDGET=535 GRACE=5 # seconds; a step that is interrupted has GRACE more to report
allotted=0 failed=0 slowdown=1 workers=12 few=""
if [ -n "$tiny" ]; then
  slowdown=10 workers=1 few="and (test_tally or test_statuses_compare or test_a_balanced_one_hot)"
fi
pytest=("$python" -m pytest -q -p no:cacheprovider --tb=short)
for file in summary.txt log.txt benchmarks.jsonl table.md; do : >"$out/$file"; done

step() { # name, seconds, command... A step also has the time that those before it left.
  local name=$1 start=$SECONDS verdict=ok
  allotted=$((allotted + $2))
  ((allotted <= BUDGET)) || { echo "The steps up to $name take more than $BUDGET s" >&2; exit 2; }
  local left=$((allotted * slowdown - SECONDS))
  shift 2
  echo "== $name" >>"$out/log.txt"
  # pytest answers an interrupt with the failures so far.
  timeout -s INT -k $GRACE $((left > 0 ? left : 1)) "$@" >>"$out/log.txt" 2>&1 || verdict="FAILED ($?)"
  [ "$verdict" = ok ] || failed=1
  [ "$verdict" = ok ] || ((SECONDS - start < left)) || verdict="OUT OF TIME"
  printf '%-14s %-12s %3d s  %s\n' "$name" "$verdict" $((SECONDS - start)) \
    "$(tail -n 1 "$out/log.txt" | cut -c 1-100)" | tee -a "$out/summary.txt"
}

tests() { # name, seconds, expression for -k, pytest's arguments...
  step "$1" "$2" env OPENBLAS_NUM_THREADS=1 "${pytest[@]}" -n auto --maxprocesses $workers -m cuda -k "($3) $few" "${@:4}"
}

other_code="cuda-portable or cuda-without-tensor-cores"

sanitize() { # tool, seconds. Only our kernels are checked. Without CuPy's pool, each array has bounds of its own.
  step "$1" "$2" env EXACT_GPU_ALLOCATIONS=1 compute-sanitizer --tool "$1" --error-exitcode 1 --report-api-errors no \
    --kernel-name "regex=$kernels" "${pytest[@]}" tests/kernels -m cuda -k "not ($other_code) $few" --each-value
}

benchmark() { # rows, seconds. A process for each, since a peer that fails can leave its CUDA context unusable.
  step "$1" "$2" "${pytest[@]}" benchmarks $tiny -k "$1 and cuda" --results="$out/benchmarks.jsonl"
  "$python" -m benchmarks.report "$out/benchmarks.jsonl" >"$out/table.md" || failed=1
}

first() {
  step compile 60 "$python" -m tests.cuda.compile_kernels
  step self-check 50 "$python" -m gpulinalg
  tests contracts 90 "not ($other_code)" tests/{kernels,codegen} tests/cuda/test_on_gpu.py
  sanitize memcheck 60
  sanitize racecheck 60
  step kernel-times 150 bash -o pipefail -c '"$@" | tee "$0"' "$out/kernels.md" "$python" -m benchmarks.kernel_times $tiny
  benchmark G1 30
  benchmark G3 20
  benchmark G9 15
}

second() { # It may be on another machine, with nothing compiled.
  [ -n "$tiny" ] || step compile 60 "$python" -m tests.cuda.compile_kernels
  tests calls 140 test tests --ignore=tests/{kernels,codegen,autodiff,cuda/test_on_gpu.py}
  tests gradients 30 test tests/autodiff --each-value
  tests other-code 50 "$other_code" tests/kernels
  sanitize synccheck 45
  benchmark G2 20
  benchmark G4 25
  benchmark G5 35
  benchmark G6 25
  benchmark G7 80
  benchmark G8 25
}

"$run"
echo
cat "$out/summary.txt" "$out/table.md"
exit $failed
