#!/usr/bin/env bash
# Sets up and builds the manual, with a reference from the docstrings, in build/manual. Any warning is an error.
source "$(dirname "$0")/setup.sh"
setup docs
sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/manual
echo "The manual starts at build/manual/docs/index.html"
