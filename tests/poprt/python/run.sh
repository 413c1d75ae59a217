#!/usr/bin/env bash
# Builds the wheel, installs it as a user would, and tests it. The arguments go to pytest.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fail() {
  echo "wheel test: $*" >&2
  exit 1
}
python=$("$root/tools/environment" python)/bin/python
wheel=$(cd "$root" && ./bazelw run --noshow_progress //:wheel -- "$work")
export PYTHONDONTWRITEBYTECODE=1 ORT_DISABLE_TELEMETRY=1 PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1
cd "$work"

echo "It needs nothing past manylinux_2_28"
"$python" -m zipfile --extract "$wheel" contents
needs=$(find contents -type f \( -name '*.so*' -o -name poprt \) -exec readelf --dynamic --version-info {} +)
newest=$(grep -oE 'Name: GLIBC_[0-9.]+' <<<"$needs" | cut -d_ -f2 | sort -V | tail -n 1)
[[ $(printf '%s\n' "$newest" 2.28 | sort -V | tail -n 1) == 2.28 ]] || fail "it needs glibc $newest"
while read -r library; do
  [[ $library =~ ^(lib(c|m|dl|rt|pthread|gcc_s)|ld-linux-x86-64)\.so || -n $(find contents -name "$library") ]] || fail "it lacks $library"
done < <(sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' <<<"$needs" | sort -u)

echo "On Python 3.11, with only what it asks for: the README's example, and the command"
"$("$root/tools/environment" build)/bin/python" -m venv --without-pip bare
"$python" -m pip --python bare/bin/python install --quiet "$wheel"
mkdir examples
cp -R "$root/examples/digits" examples
# shellcheck disable=SC2016
sed -n '/^```python/,/^```$/{/^```/!p}' "$root/README.md" >readme.py
[[ $(bare/bin/python readme.py) == "(3, 10)"* ]] || fail "the README's example is wrong"
bare/bin/poprt compile examples/digits/model.onnx -o digits.popef
bare/bin/poprt bench digits.popef --iterations 1 >/dev/null
announcement=
read -r announcement < <(exec bare/bin/poprt serve examples/digits --http_port 0 --grpc_port 0 --cache_dir "") || true
[[ $announcement == "Serving on "* ]] || fail "the server does not start"
kill $!
[[ $(bare/bin/poprt inspect absent.popef 2>&1) == "poprt: "*absent* ]] || fail "the command does not report an error"

"$python" -m pip install --quiet --no-deps --target site "$wheel"
PYTHONPATH=$work/site "$python" -m pytest --quiet -p no:cacheprovider --rootdir "$work" "$root/tests/poprt/python" "$@"
