#!/usr/bin/env bash
# Installs PopRT with all that it needs, into a folder that can be moved afterwards.
#
#   ./bazelw run //:install -- PREFIX
set -euo pipefail
# shellcheck source=tools/install/bundle.sh
source tools/install/bundle.sh

if [[ $# -ne 1 || -z $1 || $1 == -* ]]; then
  echo "usage: ./bazelw run //:install -- PREFIX" >&2
  exit 2
fi
prefix=$(cd "$BUILD_WORKING_DIRECTORY" && realpath -m -- "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
stage=$work/stage

stage_binaries "$stage"
for library in libpoprt_runtime.so libpoprt_compiler.so; do
  ln -s "$library.$POPRT_SOVERSION" "$stage/lib/$library" # For the linker. Programs load the versioned name.
done
install -D -m 644 LICENSE "$stage/share/doc/poprt/LICENSE"
for header in $POPRT_HEADERS; do
  case $header in
    runtime/*) installed=poprt/${header##*/} ;;
    poprt/compiler/*) installed=poprt/compiler/${header##*/} ;;
    *) installed=$header ;;
  esac
  install -D -m 644 "$header" "$stage/include/$installed"
done

# A linker script: linking a library does not link the libraries that it needs.
echo "INPUT(libpoprt_compiler.so libpoprt_runtime.so poprt/libstdc++.so.6)" >"$stage/lib/libpoprt.so"
mkdir -p "$stage/lib/pkgconfig" "$stage/lib/cmake/poprt"
for template in tools/install/*.in; do
  name=$(basename "$template" .in)
  folder=$([[ $name == *.pc ]] && echo pkgconfig || echo cmake/poprt)
  sed "s/@VERSION@/$POPRT_VERSION/; s/@SOVERSION@/$POPRT_SOVERSION/" "$template" >"$stage/lib/$folder/$name"
done

# Files are replaced and not rewritten, so programs that are running an earlier install carry on.
mkdir -p "$prefix"
cp -R --remove-destination "$stage/." "$prefix"
echo "Installed PopRT $POPRT_VERSION in $prefix"
