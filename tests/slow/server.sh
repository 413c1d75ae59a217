#!/usr/bin/env bash
# Tests the wheel's server with other clients, on published MiniLM, and with a million requests. The arguments go to pytest.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bin=$("$root/tools/environment" serving)/bin
"$bin/python" -m pip install --quiet --no-deps --target "$work/site" "$(cd "$root" && ./bazelw run --noshow_progress //:wheel -- "$work")"
# It needs a newer glibc than many systems have, so it runs on the environment's.
"$bin/python" -m pip install --quiet --no-deps --platform manylinux_2_38_x86_64 --target "$work/analyzer" perf-analyzer==2.60.0
glibc=$bin/../x86_64-conda-linux-gnu/sysroot/lib64
export PERF_ANALYZER="$glibc/ld-linux-x86-64.so.2 --library-path $glibc:$bin/../lib $work/analyzer/perf_analyzer/bin/perf_analyzer"
export ORT_DISABLE_TELEMETRY=1 PATH=$bin:$PATH PYTHONPATH=$root/tools:$root/tests/poprt/server POPRT=$work/site/poprt/bin/poprt
python -B -m pytest --quiet --capture=no -p no:cacheprovider --rootdir "$work" "$root"/tests/slow/server_*_test.py "$@"
