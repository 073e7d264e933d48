# Sourced by the other scripts. `setup EXTRAS` makes .venv, installs the project in it, and activates it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

setup() {
  [ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
  export PATH="$PWD/.venv/bin:$PATH" PIP_DISABLE_PIP_VERSION_CHECK=1
  pip install --quiet --editable ".[$1]"
}
