#!/usr/bin/env bash
# Runs libraries that are written for ONNX Runtime on it and on us, and compares their results. It downloads models.
#
#   tests/slow/libraries.sh [LIBRARY ...]
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python=$("$root/tools/environment" libraries)/bin/python
"$python" -m pip install --quiet --no-deps --target "$work/site" "$(cd "$root" && ./bazelw run --noshow_progress //:wheel -- "$work")"
ORT_DISABLE_TELEMETRY=1 PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$work/site "$python" "$root/tests/slow/libraries.py" "$@"
