#!/bin/bash
# Builds in the folder $1 what the scenarios with BGP need, from Debian's packages:
#   frr/  the files of a container image with FRR's daemons and a shell
#   bin/  gobgpd, which plays the router, and its client
set -euo pipefail
umask 022

# debootstrap fails in a path with spaces. This script has a mount namespace of its own.
mount --bind "$1" /mnt
cd /mnt
debootstrap --variant=minbase --include=frr,gobgpd,busybox-static bookworm base

mkdir bin
cp base/usr/bin/{gobgp,gobgpd} bin/
daemons=(/usr/lib/frr/{zebra,bgpd,bfdd})
mapfile -t libraries < <(chroot base ldd "${daemons[@]}" | grep -oE '/[^ ]+ \(' | cut -d ' ' -f 1 | sort -u)
for file in "${daemons[@]}" "${libraries[@]}" /etc/{passwd,group}; do
  mkdir -p "frr${file%/*}"
  chroot base cat "$file" >"frr$file"
done
for program in sh sleep rm chown; do install -D base/usr/bin/busybox "frr/bin/$program"; done
rm -rf base
