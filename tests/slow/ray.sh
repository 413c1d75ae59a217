#!/usr/bin/env bash
# Runs ray_check.py on a cluster of two Ray nodes. It needs root, and iproute2.
#
# Ray looks for addresses outside the machine, so each node gets a network namespace that reaches only the other.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d /tmp/ray.XXXX) # Ray's sockets need a short path.
bin=$("$root/tools/environment" serving)/bin
space=poprt-$$
nodes=()
clean_up() {
  ((${#nodes[@]} == 0)) || kill "${nodes[@]}" || true
  wait
  for node in 1 2; do
    ip netns pids "$space-$node" | xargs -r kill -KILL || true
    ip netns delete "$space-$node" || true
  done
  rm -rf "$work"
}
trap clean_up EXIT
"$bin/python" -m pip install --quiet --no-deps --target "$work/site" "$(cd "$root" && ./bazelw run --noshow_progress //:wheel -- "$work")"

for node in 1 2; do ip netns add "$space-$node"; done
ip -n "$space-1" link add name wire type veth peer name wire netns "$space-2"
for node in 1 2; do
  ip -n "$space-$node" address add "10.77.0.$node/24" dev wire
  ip -n "$space-$node" link set wire up
  ip -n "$space-$node" link set lo up
  # Ray learns its own address by connecting a UDP socket to this one, which now is the namespace's own loopback.
  ip -n "$space-$node" route add local 8.8.8.8 dev lo src "10.77.0.$node"
done
echo "127.0.0.1 localhost $(hostname)" >"$work/hosts"
: >"$work/resolv.conf"
echo '{}' >"$work/ray_bootstrap_config.yaml" # Without it, Ray asks for a cloud's metadata.

# on NODE COMMAND...: it replaces the calling shell, so that a job's id is the command's.
on() {
  # shellcheck disable=SC2016
  exec ip netns exec "$space-$1" sh -c 'mount --bind "$0/hosts" /etc/hosts && mount --bind "$0/resolv.conf" /etc/resolv.conf && exec "$@"' "$work" \
    env -i HOME="$work" PATH="$bin:/usr/bin:/bin" RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token PYTHONDONTWRITEBYTECODE=1 \
    PYTHONPATH="$work/site:$root/tests/poprt/server" POPRT="$work/site/poprt/bin/poprt" "${@:2}"
}
(on 1 ray get-auth-token --generate) >/dev/null
flags=(--block --num-cpus 1 --object-store-memory 100000000 --disable-usage-stats)
on 1 ray start "${flags[@]}" --node-ip-address 10.77.0.1 --head --include-dashboard=false --temp-dir "$work/t" >"$work/1.log" &
nodes+=($!)
on 2 ray start "${flags[@]}" --node-ip-address 10.77.0.2 --address 10.77.0.1:6379 >"$work/2.log" &
nodes+=($!)
(on 1 timeout 400 python "$root/tests/slow/ray_check.py" "$work/models")
