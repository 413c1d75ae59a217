#!/usr/bin/env bash
# Installs PopRT with all that it needs, into a folder that can be moved afterwards.
#
#   ./bazelw run //:install -- PREFIX
set -euo pipefail
export LC_ALL=C

if [[ $# -ne 1 || -z $1 || $1 == -* ]]; then
  echo "usage: ./bazelw run //:install -- PREFIX" >&2
  exit 2
fi
prefix=$(cd "$BUILD_WORKING_DIRECTORY" && realpath -m -- "$1")
environment=$(dirname "$(dirname "$(realpath "$POPRT_PATCHELF")")")
patchelf=$environment/bin/patchelf

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
stage=$work/stage
bundle=$stage/lib/poprt
mkdir -p "$bundle"

install -D bin/poprt "$stage/bin/poprt"
for library in libpoprt_runtime.so libpoprt_compiler.so; do
  install "$library.$POPRT_SOVERSION" "$stage/lib"
  ln -s "$library.$POPRT_SOVERSION" "$stage/lib/$library" # For the linker. Programs load the versioned name.
done
ours=("$stage/bin/poprt" "$stage"/lib/*.so."$POPRT_SOVERSION")
install -D -m 644 LICENSE "$stage/share/doc/poprt/LICENSE"
for header in $POPRT_HEADERS; do
  case $header in
    runtime/*) installed=poprt/${header##*/} ;;
    poprt/compiler/*) installed=poprt/compiler/${header##*/} ;;
    *) installed=$header ;;
  esac
  install -D -m 644 "$header" "$stage/include/$installed"
done

# Bundle each library of the environment that is needed, directly or not.
pending=("${ours[@]}")
while ((${#pending[@]})); do
  for name in $("$patchelf" --print-needed "${pending[0]}"); do
    if [[ -e $environment/lib/$name && ! -e $bundle/$name ]]; then
      install "$environment/lib/$name" "$bundle/$name"
      "$environment/bin/x86_64-conda-linux-gnu-strip" --strip-debug "$bundle/$name"
      pending+=("$bundle/$name")
    fi
  done
  pending=("${pending[@]:1}")
done

# The command's allocator lies apart, where no user's program looks for libraries.
allocator=$stage/lib/poprt-allocator
mkdir "$allocator"
mv "$bundle"/libtbbmalloc* "$allocator"

# The host may have its own Protobuf, Abseil and so on, and two versions that share names crash. So ours get private
# symbols and file names. The C++ runtime keeps its own: the process must have just one, and ours is the newer.
shared=("$bundle"/libstdc++.so.* "$bundle"/libgcc_s.so.*)
private=()
renames=()
for library in "$bundle"/*; do
  [[ " ${shared[*]} " == *" $library "* ]] && continue
  name=$(basename "$library")
  private+=("$bundle/libpoprt-${name#lib}")
  renames+=(--replace-needed "$name" "libpoprt-${name#lib}")
  mv "$library" "${private[-1]}"
  "$patchelf" --set-soname "libpoprt-${name#lib}" "${private[-1]}"
done

symbols_defined_by() {
  "$environment/bin/x86_64-conda-linux-gnu-nm" --dynamic --defined-only --without-symbol-versions "$@" |
    awk 'NF == 3 && $2 != "A" { print $3 }' | sort -u
}
comm -23 <(symbols_defined_by "${private[@]}") <(symbols_defined_by "${shared[@]}") |
  awk '{ print $1, "poprt_private_" $1 }' >"$work/symbols"
for file in "${ours[@]}" "${private[@]}"; do
  "$patchelf" --rename-dynamic-symbols "$work/symbols" "$file"
  "$patchelf" "${renames[@]}" "$file"
done

for file in "${ours[@]}" "$bundle"/* "$allocator"/*; do
  case $file in
    "$stage"/bin/*) search="\$ORIGIN/../lib:\$ORIGIN/../lib/poprt:\$ORIGIN/../lib/poprt-allocator" ;;
    "$allocator"/*) search="\$ORIGIN:\$ORIGIN/../poprt" ;;
    "$bundle"/*) search="\$ORIGIN" ;;
    *) search="\$ORIGIN:\$ORIGIN/poprt" ;;
  esac
  "$patchelf" --remove-rpath "$file" # Setting a shorter path would leave the end of the old one in the file.
  "$patchelf" --set-rpath "$search" "$file"
done

# Ahead of tbbmalloc's, the C++ runtime's operator new leads to malloc. Whatever replaces that then replaces all.
"$patchelf" --remove-needed libstdc++.so.6 "$stage/bin/poprt"
"$patchelf" --add-needed libstdc++.so.6 "$stage/bin/poprt"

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
