#!/usr/bin/env bash
# Installs PopRT, moves the install, and uses it as a stranger would: with the system's compiler, pkg-config and CMake.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fail() {
  echo "install test: $*" >&2
  exit 1
}

(cd "$root" && ./bazelw run --noshow_progress //:install -- "$work/first")
prefix=$work/moved
mv "$work/first" "$prefix"
cp "$root"/tests/install/{CMakeLists.txt,*.cpp} "$root"/examples/quickstart.cpp "$root"/examples/digits/{model.onnx,samples.txt} "$work"
cp -R "$root"/examples/{digits,plugins,dynamic_lookup.cpp} "$work"
"$("$root/tools/environment" build)/bin/python" -c '
import sys, onnx.parser
onnx.save(onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18]>
  g (float[rows,tokens] x) => (float[rows,tokens] y) { y = Neg(x) }"""), sys.argv[1])
onnx.save(onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 18]>
  g (float[262144] x) => (float[262144] swish, float[262144] tiny) <float small = {{{2.0**-70}}}> {{
    swish = HardSwish(x)  factor = Mul(small, small)  tiny = Mul(x, factor) }}"""), sys.argv[2])' "$work/negate.onnx" "$work/host.onnx"
cd "$work"
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig

build() {
  local flags
  read -ra flags < <(pkg-config --cflags --libs "$1")
  g++ -std=c++17 -Wall -Wextra -Werror "${@:2}" "${flags[@]}"
}
expect_digits() { [[ $("$@" | grep -cE '^label ([0-9]): predicted \1 ') -eq 10 ]] || fail "$1 gave wrong answers"; }

echo "Each header stands alone in C++17"
find "$prefix/include" -name '*.hpp' -print0 |
  xargs -0 -n1 -P2 g++ -std=c++17 -Wall -Wextra -Wpedantic -Werror -fsyntax-only -I"$prefix/include" -xc++ /dev/null -include

echo "With pkg-config, with -lpoprt, and with CMake"
build poprt quickstart.cpp -o with_pkg_config
expect_digits ./with_pkg_config .
g++ -std=c++17 quickstart.cpp -I"$prefix/include" -L"$prefix/lib" -lpoprt -Wl,-rpath,"$prefix/lib:$prefix/lib/poprt" -o plain
expect_digits ./plain .
cmake -S . -B build -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build build --parallel 2 >/dev/null
expect_digits build/quickstart .

echo "CMake's versions and components"
finds() {
  mkdir -p probe
  printf '%s\n' 'cmake_minimum_required(VERSION 3.19)' 'project(probe C)' "find_package(poprt $* REQUIRED)" >probe/CMakeLists.txt
  cmake -S probe -B probe/build -U poprt_DIR -DCMAKE_PREFIX_PATH="$prefix" >probe/log 2>&1
}
version=$(pkg-config --modversion poprt)
for request in "$version EXACT" "0.1...$version" "$version...<99" "COMPONENTS runtime compiler OPTIONAL_COMPONENTS tiles"; do
  finds "$request" || fail "find_package refuses $request"
done
for request in 99 "0.1 EXACT" 0.0.1...0.1 "0.1...<$version" 98...99 "COMPONENTS runtime tiles"; do
  if finds "$request"; then fail "find_package accepts $request"; fi
done
grep -q "no component 'tiles'" probe/log || fail "an unknown component is not named"

echo "Versioned sonames, and no glibc past 2.28"
[[ $(readelf --dynamic plain) =~ NEEDED[^$'\n']*libpoprt_runtime\.so\.[0-9] ]] || fail "the soname has no version"
newest=$(find "$prefix" -type f \( -name '*.so.*' -o -name poprt \) -exec readelf --version-info {} + |
  grep -oE 'Name: GLIBC_[0-9.]+' | cut -d_ -f2 | sort -V | tail -n 1)
[[ $(printf '%s\n' "$newest" 2.28 | sort -V | tail -n 1) == 2.28 ]] || fail "the install needs glibc $newest"

echo "Beside the system's Protobuf, linked before and after"
build "protobuf poprt" quickstart.cpp uses_protobuf.cpp -o protobuf_first
build "poprt protobuf" quickstart.cpp uses_protobuf.cpp -o protobuf_last
expect_digits ./protobuf_first .
expect_digits ./protobuf_last .

echo "The runtime alone"
"$prefix/bin/poprt" compile model.onnx -o digits.popef --batch_size 1
build poprt_runtime serve.cpp -o serve
./serve digits.popef
build/serve digits.popef
if grep -iE 'protobuf|onnx|compiler' < <(ldd serve build/serve); then fail "the runtime pulls in the compiler's libraries"; fi

echo "Every name of PopRT's API, and the tile-level one"
build poprt api.cpp -o api
./api model.onnx negate.onnx
build poprt_runtime dynamic_lookup.cpp -o dynamic_lookup
./dynamic_lookup >/dev/null

echo "In a host with a decimal comma and flush-to-zero"
localedef -i de_DE -f ISO-8859-1 "$work/de_DE"
build poprt host_state.cpp -o host_state
LOCPATH=$work ./host_state host.onnx de_DE

echo "Plug-ins"
cmake -S plugins -B plugins/build -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build plugins/build --parallel 2 >/dev/null
"$prefix/bin/poprt" compile model.onnx -o custom.popef --batch_size 1 --custom_library_so_paths plugins/build/lib*.so \
  --compiler_options custom_patterns=ReluToLeakySquare custom_transform_applier_settings="{'PreAlias':['ReturnLogits']}"
steps=$("$prefix/bin/poprt" inspect custom.popef --custom_library_so_paths plugins/build/liboperator.so)
[[ $steps == *custom* && $steps != *softmax* ]] || fail "the plug-ins have not changed the model"
POPRT_SIMULATOR=tiles "$prefix/bin/poprt" bench custom.popef --iterations 1 \
  --custom_library_so_paths plugins/build/liboperator.so >/dev/null
[[ $("$prefix/bin/poprt" bench custom.popef 2>&1) == *"'example::LeakySquare' comes from a plug-in"* ]] ||
  fail "an archive has run without its plug-in"

echo "The command has its own allocator, and the libraries have none"
[[ $("$prefix/bin/poprt" --version) == *"allocator: tbbmalloc" ]] || fail "tbbmalloc is not the default"
[[ $(LD_PRELOAD=libc.so.6 "$prefix/bin/poprt" --version) == *"allocator: glibc" ]] || fail "LD_PRELOAD is ignored"
if grep tbbmalloc < <(ldd with_pkg_config serve); then fail "the libraries bring an allocator"; fi

echo "Nothing is found in the checkout or the toolchain"
if ldd "$prefix/bin/poprt" with_pkg_config build/quickstart serve | grep '=>' | grep -vE "=> ($prefix|/lib|/usr/lib)"; then
  fail "a library comes from elsewhere"
fi
