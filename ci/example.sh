#!/usr/bin/env bash
# Sets up and runs the breast-cancer example.
source "$(dirname "$0")/setup.sh"
setup plot
python examples/breast_cancer.py "$@"
