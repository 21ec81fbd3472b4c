#!/usr/bin/env bash
# Installs tftrack with its development tools, and runs the tests. Arguments go to pytest.
source "$(dirname "$0")/environment.sh" ".[dev]"
unset PYTHONDONTWRITEBYTECODE  # Otherwise each subprocess compiles the modules that it imports.
python -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder "$@"
