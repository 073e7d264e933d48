#!/usr/bin/env bash
# Installs all that the checks need, so that none of the CPU tests skips.
source "$(dirname "$0")/setup.sh"
command -v g++ >/dev/null || { apt-get update -qq && apt-get install -qq -y g++; }
PIP_CONSTRAINT="${PIP_CONSTRAINT:-} $PWD/ci/requirements.txt" setup test docs cuda13
pip install --quiet --no-compile --requirement ci/requirements.txt
