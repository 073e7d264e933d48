#!/usr/bin/env bash
# The checks beside the tests. Run ci/install.sh first.
source "$(dirname "$0")/setup.sh"
export PATH="$PWD/.venv/bin:$PATH" MPLBACKEND=Agg
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

ruff check .
ruff format --check .
mypy

for example in examples/*.py; do
  echo "$example"
  (cd "$scratch" && python "$OLDPWD/$example" >/dev/null)
done

python -m pytest -q benchmarks --tiny
python -m benchmarks.families --tiny >/dev/null
python -m benchmarks.cur_methods --tiny >/dev/null
python -m benchmarks.large_file "$scratch" 0.02 >/dev/null
ci/gpu.sh "$scratch/gpu" --rehearse || { cat "$scratch/gpu/log.txt"; exit 1; }

# A wheel and a git URL each give a package that runs the main example outside the checkout, with its CUDA sources.
pip wheel --quiet --no-deps --wheel-dir "$scratch" .
pip install --quiet --no-deps --target "$scratch/wheel" "$scratch"/gpulinalg-*.whl
pip install --quiet --no-deps --target "$scratch/git" "git+file://$PWD"
for site in "$scratch/wheel" "$scratch/git"; do
  diff <(git ls-files gpulinalg | sort) <(cd "$site" && find gpulinalg -type f ! -name '*.pyc' | sort)
  (cd "$site" && python -c "import gpulinalg as gl; assert gl.__file__.startswith('$site'); print(gl.__version__)")
  PYTHONPATH="$site" python examples/breast_cancer.py "$scratch" >/dev/null
done
