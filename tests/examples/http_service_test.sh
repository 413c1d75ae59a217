#!/usr/bin/env bash
# Talks to the HTTP example through NVIDIA's Triton client.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
./bazelw build --noshow_progress --show_result=0 //:bin/poprt //examples:http_service
"$(tools/environment client)/bin/python" -B tests/examples/http_service_test.py
