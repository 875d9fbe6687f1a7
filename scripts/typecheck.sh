#!/usr/bin/env bash
# mypy must see the source folders as parts of the namespace package `cckd`, so it runs beside a link of that name.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
view=$(mktemp -d)
trap 'rm -r "$view"' EXIT
ln -s "$root" "$view/cckd"
cd "$view"
[ $# -gt 0 ] || set -- profiles runtime distill export pipeline scripts
"$root/.venv/bin/mypy" --config-file "$root/pyproject.toml" --cache-dir "$root/.mypy_cache" "${@/#/--package=cckd.}"
