#!/usr/bin/env bash
# Builds the Python package, and prints the wheel's path.
#
#   ./bazelw run //:wheel -- FOLDER
set -euo pipefail
# shellcheck source=tools/install/bundle.sh
source tools/install/bundle.sh

if [[ $# -ne 1 || -z $1 || $1 == -* ]]; then
  echo "usage: ./bazelw run //:wheel -- FOLDER" >&2
  exit 2
fi
folder=$(cd "$BUILD_WORKING_DIRECTORY" && realpath -m -- "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

stage_binaries "$work/poprt" poprt/python/_core.*.so
install -m 644 poprt/python/poprt/* "$work/poprt"
"$environment/bin/python" -I -B tools/install/build_backend.py "$work" "$folder"
