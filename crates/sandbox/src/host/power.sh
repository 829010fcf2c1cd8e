#!/bin/bash
# Runs the boot script $1 for the host $2 in new namespaces, and again whenever the host asks to reboot.
boot=$1 name=$2
shift

while true; do
  unshare --mount --uts --ipc --net --pid --cgroup --kill-child bash -c "$boot" boot.sh "$@"
  # A reboot ends a pid namespace with SIGHUP.
  [ $? = 129 ] || exit
  ip link delete "$name" 2>/dev/null
done
