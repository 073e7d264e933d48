#!/usr/bin/env bash
# The checks beside the tests. Run ci/install.sh first.
source "$(dirname "$0")/setup.sh"
export PATH="$PWD/.venv/bin:$PATH" MPLBACKEND=Agg
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

ruff check .
ruff format --check .
mypy
ci/docs.sh

for example in examples/*.py; do
  [ "$example" != examples/breast_cancer.py ] || continue # which runs below, and in the tests
  echo "$example"
  (cd "$scratch" && python "$OLDPWD/$example" >/dev/null)
done

python -m pytest -q benchmarks --tiny --results="$scratch/tiny.jsonl"
python -m benchmarks.chart "$scratch/tiny.jsonl" "$scratch/speed.png"
python -m benchmarks.families --tiny >/dev/null
python -m benchmarks.cur_methods --tiny >/dev/null
python -m benchmarks.large_file "$scratch" 0.02 >/dev/null
ci/rehearse_gpu.sh

# A wheel and a git URL give the same package, with its CUDA sources, which runs the main example outside the checkout.
pip wheel --quiet --no-deps --wheel-dir "$scratch" .
pip install --quiet --no-deps --no-compile --target "$scratch/wheel" "$scratch"/gpulinalg-*.whl
pip install --quiet --no-deps --no-compile --target "$scratch/git" "git+file://$PWD"
for site in "$scratch/wheel" "$scratch/git"; do
  diff <(git ls-files gpulinalg | sort) <(cd "$site" && find gpulinalg -type f | sort)
  (cd "$site" && python -c "import gpulinalg as gl; assert gl.__file__.startswith('$site'); print(gl.__version__)")
done
PYTHONPATH="$scratch/wheel" python examples/breast_cancer.py "$scratch" >/dev/null
