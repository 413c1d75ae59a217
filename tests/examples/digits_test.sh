#!/usr/bin/env bash
# The example gets all ten samples right.
set -euo pipefail
correct=$("$1" | tee /dev/stderr | grep -cE '^label ([0-9]): predicted \1 ')
[[ $correct -eq 10 ]]
