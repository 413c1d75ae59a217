#!/usr/bin/env bash
# The classifier gets all ten samples right.
set -euo pipefail
correct=$(examples/quickstart | tee /dev/stderr | grep -cE '^label ([0-9]): predicted \1 ')
[[ $correct -eq 10 ]]
