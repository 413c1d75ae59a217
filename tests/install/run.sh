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
cp -R "$root/examples/digits" "$work"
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

echo "Nothing is found in the checkout or the toolchain"
if ldd "$prefix/bin/poprt" with_pkg_config build/quickstart serve | grep '=>' | grep -vE "=> ($prefix|/lib|/usr/lib)"; then
  fail "a library comes from elsewhere"
fi
