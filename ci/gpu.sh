#!/usr/bin/env bash
# Everything that needs a GPU, offline, with the Python at hand, within nine minutes:
#   ci/gpu.sh OUTDIR [--rehearse]
# The most valuable steps come first. Results land in OUTDIR as they come, and a failed step does not stop the next.
# --rehearse runs the same steps on the stand-in for CuPy, with tiny data and few tests.
set -uo pipefail

mkdir -p "${1:?usage: ci/gpu.sh OUTDIR [--rehearse]}"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."
export PYTHONUNBUFFERED=1 XLA_PYTHON_CLIENT_PREALLOCATE=false
rm -f "$out"/{summary.txt,log.txt,table.md}
: >"$out/benchmarks.jsonl"
host=${PYTHON:-python3} failed=0

python=("$host") workers=() rows=() few="" seconds=520 slowdown=1
if [ "${2:-}" = --rehearse ]; then
  python+=(-m tests.stand_in) rows=(--tiny) few="and (test_tally or test_statuses_compare)" slowdown=6
  PATH="$PWD/tests/stand_in/bin:$PATH"
elif "$host" -c "import xdist" 2>/dev/null; then
  workers=(-n auto --maxprocesses 12)
fi
pytest=("${python[@]}" -m pytest -q -p no:cacheprovider --tb=short)

step() { # name, most seconds, command...
  local name=$1 limit=$(($2 * slowdown)) start=$SECONDS left=$((seconds * slowdown - SECONDS)) verdict=ok
  shift 2
  echo "== $name" >>"$out/log.txt"
  if ((left < 5)); then
    verdict="NOT RUN: out of time"
  else # pytest answers an interrupt with the failures so far
    timeout -s INT -k 5 $((limit < left ? limit : left)) "$@" >>"$out/log.txt" 2>&1 || verdict="FAILED ($?)"
  fi
  [ "$verdict" = ok ] || failed=1
  printf '%-12s %-14s %3d s  %s\n' "$name" "$verdict" $((SECONDS - start)) \
    "$(tail -n 1 "$out/log.txt" | cut -c 1-100)" | tee -a "$out/summary.txt"
}

benchmark() { # A process for each row, since a peer that fails can leave its CUDA context unusable.
  for row; do
    step "$row" 60 "${pytest[@]}" benchmarks "${rows[@]}" -k "$row and cuda" --results "$out/benchmarks.jsonl"
    "$host" -m benchmarks.report "$out/benchmarks.jsonl" >"$out/table.md" || failed=1
  done
}

sanitize() { # Only our kernels are checked. Without CuPy's pool, each array has bounds of its own.
  for tool; do
    step "$tool" 60 env EXACT_GPU_ALLOCATIONS=1 compute-sanitizer --tool "$tool" --error-exitcode 1 \
      --report-api-errors no --kernel-name "regex=$kernels" \
      "${pytest[@]}" tests/kernels -m cuda -k "not portable and not without $few"
  done
}

step compile 60 "${python[@]}" -m tests.cuda.compile_kernels
kernels=$(tail -n 1 "$out/log.txt")
step self-check 60 "${python[@]}" -m gpulinalg
step tests 180 env OPENBLAS_NUM_THREADS=1 "${pytest[@]}" "${workers[@]}" tests -m cuda -k "test $few"
benchmark G1 G3
sanitize memcheck
benchmark G2 G4 G5 G7 G6
sanitize racecheck synccheck

echo
cat "$out/summary.txt" "$out/table.md"
exit $failed
