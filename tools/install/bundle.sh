#!/usr/bin/env bash
# What install.sh and wheel.sh share: our binaries, with all that they need, in a folder that can be moved.

export LC_ALL=C
environment=$(dirname "$(dirname "$(realpath "$POPRT_PATCHELF")")")
patchelf=$environment/bin/patchelf
server_libraries=$(dirname "$(realpath "$POPRT_GRPC")")

symbols_defined_by() {
  "$environment/bin/x86_64-conda-linux-gnu-nm" --dynamic --defined-only --without-symbol-versions "$@" |
    awk 'NF == 3 && $2 != "A" { print $3 }' | sort -u
}

# copy_needed_libraries FOLDER FILE...: each library of the environments that the files need, directly or not.
copy_needed_libraries() {
  local folder=$1 pending=("${@:2}") name source
  while ((${#pending[@]})); do
    for name in $("$patchelf" --print-needed "${pending[0]}"); do
      source=$environment/lib/$name
      [[ -e $source ]] || source=$server_libraries/$name
      if [[ -e $source && ! -e $folder/$name ]]; then
        install "$source" "$folder/$name"
        "$environment/bin/x86_64-conda-linux-gnu-strip" --strip-unneeded "$folder/$name"
        pending+=("$folder/$name")
      fi
    done
    pending=("${pending[@]:1}")
  done
}

# put_first LIBRARY FILE
put_first() {
  "$patchelf" --remove-needed "$1" "$2"
  "$patchelf" --add-needed "$1" "$2"
}

# stage_binaries STAGE [MODULE...]: fills bin/ and lib/, and puts Python's extension modules beside them.
#
# The host may have its own Protobuf, Abseil and so on, and two versions that share names crash. So ours get private
# symbols and file names. The C++ runtime is the exception, since a C++ program must share one with us, and ours is
# the newer. But Python may have loaded an older one before us, so with modules it becomes private too.
stage_binaries() {
  local stage=$1 bundle=$1/lib/poprt allocator=$1/lib/poprt-allocator modules=() file name
  mkdir -p "$bundle" "$allocator"
  install -D -t "$stage/bin" bin/poprt bin/poprt-server
  install "libpoprt_runtime.so.$POPRT_SOVERSION" "libpoprt_compiler.so.$POPRT_SOVERSION" "$stage/lib"
  for file in "${@:2}"; do
    install "$file" "$stage"
    modules+=("$stage/${file##*/}")
  done
  local ours=("$stage"/bin/* "$stage"/lib/*.so."$POPRT_SOVERSION" "${modules[@]}")
  copy_needed_libraries "$bundle" "${ours[@]}"
  # The command's allocator lies apart, where no user's program looks for libraries.
  mv "$bundle"/libtbbmalloc* "$allocator"

  # There can be only one unwinder, so libgcc keeps its symbols in either case.
  local keep_symbols=("$bundle/libgcc_s.so.1") keep_names=() private=() renames=() runtime=libpoprt-stdc++.so.6
  if ((${#modules[@]} == 0)); then
    runtime=libstdc++.so.6
    keep_symbols+=("$bundle/$runtime")
    keep_names=("${keep_symbols[@]}")
  fi
  for file in "$bundle"/*; do
    [[ " ${keep_symbols[*]} " == *" $file "* ]] || private+=("$file")
  done
  comm -23 <(symbols_defined_by "${private[@]}") <(symbols_defined_by "${keep_symbols[@]}") |
    awk '{ print $1, "poprt_private_" $1 }' >"$stage/symbols"
  for file in "$bundle"/*; do
    [[ " ${keep_names[*]} " == *" $file "* ]] && continue
    name=libpoprt-${file##*/lib}
    renames+=(--replace-needed "${file##*/}" "$name")
    "$patchelf" --set-soname "$name" "$file"
    mv "$file" "$bundle/$name"
  done

  local search
  for file in "${ours[@]}" "$bundle"/* "$allocator"/*; do
    case $file in
      "$stage"/bin/*) search="\$ORIGIN/../lib:\$ORIGIN/../lib/poprt:\$ORIGIN/../lib/poprt-allocator" ;;
      "$allocator"/*) search="\$ORIGIN:\$ORIGIN/../poprt" ;;
      "$bundle"/*) search="\$ORIGIN" ;;
      "$stage"/lib/*) search="\$ORIGIN:\$ORIGIN/poprt" ;;
      *) search="\$ORIGIN/lib:\$ORIGIN/lib/poprt" ;;
    esac
    if [[ " ${keep_names[*]} " != *" $file "* ]]; then
      "$patchelf" --rename-dynamic-symbols "$stage/symbols" "$file"
      "$patchelf" "${renames[@]}" "$file"
    fi
    "$patchelf" --remove-rpath "$file" # Setting a shorter path would leave the end of the old one in the file.
    "$patchelf" --set-rpath "$search" "$file"
  done
  rm "$stage/symbols"

  # Ahead of tbbmalloc's, the C++ runtime's operator new leads to malloc. Whatever replaces that then replaces all.
  put_first "$runtime" "$stage/bin/poprt"
  # The system's libgcc comes before ours, which only adds what an old one lacks.
  ((${#modules[@]} > 0)) || return 0
  for file in "${modules[@]}" "$stage"/bin/*; do put_first libgcc_s.so.1 "$file"; done
}
