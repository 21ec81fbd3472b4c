# Source this with a pip requirement: it installs the repository into $VENV (default .venv) and activates it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
VENV="${VENV:-.venv}"

# OpenCV's wheel needs these two libraries, which slim Linux images lack.
if command -v apt-get >/dev/null && [ "$(PATH="$PATH:/sbin" ldconfig -p | grep -cE 'libGL.so.1 |libglib-2.0.so.0 ')" -lt 2 ]; then
    sudo_command=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo_command apt-get update -qq
    $sudo_command apt-get install -y -qq libgl1 libglib2.0-0
fi

[ -x "$VENV/bin/python" ] || "${PYTHON:-python3}" -m venv "$VENV"
source "$VENV/bin/activate"
python -m pip install --quiet --editable "$1"
