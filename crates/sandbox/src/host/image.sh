#!/bin/bash
# Builds in the folder $1, for the architecture $2, what all hosts share:
#   base/     a Debian system with systemd and sshd, and no container runtime
#   runtime/  a layer over it with Debian's containerd, runc and CNI plugins
#   kit/      the same programs packed as their projects release them, and a busybox image
set -euo pipefail
umask 022

# debootstrap fails in a path with spaces. This script has a mount namespace of its own.
mount --bind "$1" /mnt
cd /mnt

runtime_packages=(containerd runc containernetworking-plugins)
packages=(systemd dbus openssh-server sudo procps iproute2 iptables nftables conntrack iputils-arping
  busybox-static "${runtime_packages[@]}")
debootstrap --variant=minbase --include="$(IFS=,; echo "${packages[*]}")" bookworm base

pack() { tar --sort=name --owner=0 --group=0 --mtime=@0 --create "$@"; }

mkdir kit
cp base/usr/sbin/runc kit/runc
pack -C base/usr bin/{containerd,containerd-shim-runc-v2,ctr} | gzip -1 >kit/containerd.tar.gz
pack -C base/usr/lib/cni ./{bridge,host-local,loopback,portmap} | gzip -1 >kit/cni-plugins.tgz

# One image serves as the pause container and as a workload.
mkdir -p busybox/files/bin
mkdir -m 1777 busybox/files/tmp
cp base/usr/bin/busybox busybox/files/bin/
for applet in $(base/usr/bin/busybox --list); do
  [ "$applet" = busybox ] || ln -s busybox "busybox/files/bin/$applet"
done
pack -C busybox/files . >busybox/layer.tar
read -r layer _ < <(sha256sum busybox/layer.tar)
cat >busybox/config.json <<END
{
  "os": "linux",
  "architecture": "$2",
  "config": {"Cmd": ["sleep", "infinity"], "Env": ["PATH=/bin"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer"]}
}
END
cat >busybox/manifest.json <<END
[{"RepoTags": ["localhost/busybox:1"], "Config": "config.json", "Layers": ["layer.tar"]}]
END
pack -C busybox manifest.json config.json layer.tar >kit/images.tar
rm -r busybox

mkdir runtime
(cd base && cp --archive --parents --target-directory ../runtime \
  etc/containerd usr/bin/{containerd*,ctr,runc} usr/sbin/runc usr/lib/cni \
  usr/lib/systemd/system/containerd.service etc/systemd/system/multi-user.target.wants/containerd.service)
chroot base dpkg --purge "${runtime_packages[@]}"

# Hosts share the machine's kernel, so whatever would reconfigure it stays off.
chroot base systemctl mask \
  systemd-{sysctl,modules-load,binfmt,pstore,random-seed,remount-fs}.service \
  sys-kernel-{config,debug,tracing}.mount sys-fs-fuse-connections.mount dev-hugepages.mount \
  proc-sys-fs-binfmt_misc.{mount,automount} console-getty.service getty.target timers.target

# sshd must not answer while logins are still refused, since its answer is taken for "booted".
mkdir base/etc/systemd/system/ssh.service.d
printf '[Unit]\nAfter=systemd-user-sessions.service\n' >base/etc/systemd/system/ssh.service.d/logins.conf

chroot base useradd --create-home --shell /bin/bash core
echo 'core ALL=(ALL) NOPASSWD: ALL' >base/etc/sudoers.d/core
chmod 440 base/etc/sudoers.d/core

# Each host gets its own identity at its first boot, and none has a name server.
rm -f base/etc/ssh/ssh_host_* base/etc/{machine-id,resolv.conf} base/var/lib/dbus/machine-id \
  base/var/cache/apt/archives/*.deb
touch base/etc/resolv.conf
