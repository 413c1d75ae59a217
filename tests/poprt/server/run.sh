#!/usr/bin/env bash
# Tests `poprt serve` through sockets, mostly with NVIDIA's Triton client. The arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../../.."
./bazelw build --noshow_progress --show_result=0 //:bin/poprt //:bin/poprt-server
POPRT=$PWD/bazel-bin/bin/poprt "$(tools/environment client)/bin/python" -B -m pytest --quiet -p no:cacheprovider tests/poprt/server "$@"
