#!/usr/bin/env bash
# Sets up and runs the tests. Arguments go to pytest.
source "$(dirname "$0")/setup.sh"
setup test
# Each worker has a core, so BLAS threads would only compete.
OPENBLAS_NUM_THREADS=1 python -m pytest -q -n auto --maxprocesses 4 --dist loadfile "$@"
