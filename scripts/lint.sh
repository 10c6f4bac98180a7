#!/usr/bin/env bash
# Linters and formatters on all code, type checkers on the source, and the check of the layers.
set -euo pipefail
cd "$(dirname "$0")/.."

npx tsc
npx tsc -p web
npx eslint .
npx prettier --check --log-level warn .
npx depcruise src

python=$(scripts/python-env.sh core)
"$python" -m ruff check .
"$python" -m ruff format --check .
"$(scripts/python-env.sh heavy)" -m mypy --config-file python/pyproject.toml
