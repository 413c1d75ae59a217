#!/usr/bin/env bash
# Runs a libFuzzer target under AddressSanitizer and UndefinedBehaviorSanitizer.
#
#   tests/fuzz/run.sh importer|archive|npy|http|grpc [SECONDS [LIBFUZZER_FLAG ...]]
#
# The corpus and any findings stay in the cache folder that it prints.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
target=${1:?usage: tests/fuzz/run.sh importer|archive|npy|http|grpc [SECONDS [LIBFUZZER_FLAG ...]]}
build=$(tools/environment build)
folder=${XDG_CACHE_HOME:-$HOME/.cache}/poprt/fuzz
mkdir -p "$folder/findings"

if [[ $target == http || $target == grpc ]]; then
  "$(tools/environment client)/bin/python" tests/fuzz/make_requests.py "$folder/corpus"
elif [[ ! -d $folder/corpus/$target ]]; then
  ./bazelw run --noshow_progress //:install -- "$folder/poprt"
  "$build/bin/python" tests/fuzz/make_seeds.py "$folder/poprt/bin/poprt" "$folder/corpus"
fi

# libFuzzer needs Clang, which comes with the linters. It uses the build environment's standard library.
cat >"$folder/clang" <<END
#!/bin/sh
exec "$(tools/environment lint)/bin/clang" --no-default-config --target=x86_64-conda-linux-gnu --gcc-toolchain="$build" \\
  --sysroot="$build/x86_64-conda-linux-gnu/sysroot" -B"$build/bin" -L"$build/lib" -Wl,-rpath,"$build/lib" -Qunused-arguments "\$@"
END
chmod +x "$folder/clang"
./bazelw build --noshow_progress --config=fuzz --repo_env=CC="$folder/clang" "//tests/fuzz:$target"
echo "Findings go to $folder/findings"
POPRT_NUM_THREADS=1 exec "bazel-bin/tests/fuzz/$target" "$folder/corpus/$target" -artifact_prefix="$folder/findings/$target-" \
  -max_total_time="${2:-600}" -max_len=16384 -timeout=60 -rss_limit_mb=8192 "${@:3}"
