#!/usr/bin/env bash
# Everything that needs a GPU, offline, with the Python at hand, within nine minutes:
#   ci/gpu.sh OUTDIR [--rehearse]
# Results land in OUTDIR as they come, and a failed step does not stop the next.
# --rehearse runs the same steps on the CPU at tiny sizes.
set -uo pipefail

mkdir -p "${1:?usage: ci/gpu.sh OUTDIR [--rehearse]}"
out=$(cd "$1" && pwd)
rehearse=${2:-}
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
pytest=("$python" -m pytest -q -p no:cacheprovider --tb=short)
export PYTHONUNBUFFERED=1 XLA_PYTHON_CLIENT_PREALLOCATE=false
rm -f "$out"/{summary.txt,log.txt,benchmarks.jsonl}
failed=0

step() { # name, most seconds, command...
  local name=$1 limit=$2 start=$SECONDS left=$((520 - SECONDS)) verdict=ok
  shift 2
  echo "== $name" >>"$out/log.txt"
  if ((left < 5)); then
    verdict="NOT RUN: out of time"
  else
    timeout -k 5 $((limit < left ? limit : left)) "$@" >>"$out/log.txt" 2>&1 || verdict="FAILED ($?)"
  fi
  [ "$verdict" = ok ] || failed=1
  printf '%-12s %-14s %3d s  %s\n' "$name" "$verdict" $((SECONDS - start)) \
    "$(tail -n 1 "$out/log.txt" | cut -c 1-100)" | tee -a "$out/summary.txt"
}

if [ "$rehearse" = --rehearse ]; then
  tests=(tests/kernels -k "portable and not cuda and not stand_in")
  rows=(--tiny)
  device=cpu
else
  tests=(tests -m cuda)
  "$python" -c "import xdist" 2>/dev/null && tests+=(-n auto --maxprocesses 12)
  rows=()
  device=cuda
  step gpu 30 "$python" -c "import gpulinalg; gpulinalg.pca([[0.0], [1.0]], device='cuda')"
fi

step self-check 90 "$python" -m gpulinalg
step tests 200 env OPENBLAS_NUM_THREADS=1 "${pytest[@]}" "${tests[@]}"
# A process for each, since a peer that fails can leave its CUDA context unusable.
for row in G1 G2 G3 G4 G5 G6; do
  step "$row" 70 "${pytest[@]}" benchmarks "${rows[@]}" -k "$row and $device" --results "$out/benchmarks.jsonl"
done

for tool in memcheck racecheck synccheck; do
  # Only our kernels are checked. Without CuPy's pool, each array has bounds of its own.
  sanitizer=(compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no
    --kernel-name "regex=solve_normal_equations|_sums|jacobi_eigh")
  selection="cuda and not portable and not without"
  [ "$device" = cuda ] || { sanitizer=(env); selection="portable and not cuda and not stand_in and eigh"; }
  step "$tool" 80 env EXACT_GPU_ALLOCATIONS=1 "${sanitizer[@]}" "${pytest[@]}" tests/kernels -k "$selection"
done

echo
cat "$out/summary.txt"
"$python" -m benchmarks.report "$out/benchmarks.jsonl" | tee "$out/table.md"
exit $failed
