#!/bin/bash
# Prints the beginnings of the names of the functions that a speaker runs, and a controller that is idle, joins a host or runs
# Machines, for crates/boatswain/build.rs. It needs root, so that the speaker has a network of its own.
#
# usage: hot-code.sh PROGRAM, which is a release build with its symbols
set -euo pipefail
export LC_ALL=C

# Longer beginnings take in less code that is not run, but there are more of them, and they go out of date sooner.
readonly length=48
program=$(realpath "$1")
examples=$(cd "$(dirname "$0")/../examples" && pwd)
name=hot-code-$$
work=$(mktemp -d)

[ "$(id -u)" = 0 ] || { echo "hot-code.sh needs root" >&2 && exit 2; }
inside() { "$program" sandbox exec --name "$name" -- "$@" >&2; }
reported() { sed -n "s/^$1  *//p" "$work/up"; }

# Takes a profile's name, the seconds to run for, and boatswain's arguments.
launcher=()
profile() {
  inside "${launcher[@]}" timeout --preserve-status "$2" valgrind --quiet --tool=callgrind --demangle=no \
    --compress-strings=no --callgrind-out-file="$work/$1" "$program" "${@:3}"
}

# A speaker reads no kubeconfig, and so parses no YAML: later profiles find the cluster as a pod does.
launch_as_speaker() {
  local account=$work/run/secrets/kubernetes.io/serviceaccount server
  mkdir -p "$account"
  printf metallb-system >"$account/namespace"
  inside kubectl -n metallb-system create token boatswain-speaker 2>"$account/token"
  inside kubectl get configmap kube-root-ca.crt -o 'jsonpath={.data.ca\.crt}' 2>"$account/ca.crt"
  server=$(inside kubectl config view -o 'jsonpath={.clusters[0].cluster.server}' 2>&1)
  server=${server#https://}
  launcher=(env -u KUBECONFIG HOME="$work" KUBERNETES_SERVICE_HOST="${server%:*}" KUBERNETES_SERVICE_PORT="${server#*:}"
    unshare --mount sh -c "mount --bind '$work/run' /run && exec \"\$@\"" sh)
}

# The hashes in names, and the version in aws-lc's, change from build to build.
prefixes() {
  sed -n "s/'[0-9]*\$//; s/^fn=//p" "$work/$1" | sort -u | comm -12 - "$work/ours" |
    sed -E 's/17h[0-9a-f]{16}E.*/17h/; s/\.[0-9]+$//; s/Cs[0-9A-Za-z]+_/Cs*_/g; s/^aws_lc_[0-9_]+/aws_lc_*_/' |
    cut -c "-$length" | sort -u
}

trap '"$program" sandbox down --name "$name" >&2; rm -rf "$work"' EXIT
"$program" sandbox up --name "$name" --bare --hosts 1 >"$work/up"
inside "$program" install --no-deployment --components=all
controller=(run --components=all --listen=127.0.0.1:0 --identity=profiled --cache-dir="$work/cache" --speaker-image=none
  --local-root "$(reported 'Local root')")
profile idle 60 "${controller[@]}"

inside kubectl apply -f "$(reported Profile)"
inside "$program" host add "$(grep -o -m 1 'core@[0-9.]*' "$work/up")" --key "$(reported 'SSH key')" &
profile hosts 150 "${controller[@]}"
wait $!

sed 's/^\( *\)kind: LocalMachineProviderConfig/&\n\1mode: simulated/' "$examples/machineset-local.yaml" >"$work/machines.yaml"
inside kubectl apply -f "$work/machines.yaml" -f "$examples/balancer/layer2.yaml" -f "$examples/balancer/web.yaml"
profile machines 60 "${controller[@]}"
node=$(inside kubectl get nodes -o 'jsonpath={.items[0].metadata.name}' 2>&1)
launch_as_speaker
profile speaker 30 speaker --node "$node" --address 127.0.0.1

nm --defined-only --format=just-symbols "$program" | sort -u >"$work/ours"
touch "$work/listed"
for process in speaker idle hosts machines; do
  [ "$process" = speaker ] || echo
  echo "# $process; made by \`make hot-code\`"
  prefixes "$process" | comm -23 - "$work/listed" | tee "$work/new"
  sort -o "$work/listed" "$work/listed" "$work/new"
done
