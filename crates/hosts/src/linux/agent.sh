# shellcheck shell=sh
# Runs as root on a Linux host, once for each SSH command, and is never stored there.
#
# It reads one request a line from standard input; `stage` and `give-token` are followed by raw bytes.
# Arguments only ever reach commands as quoted words, so no user's text is run as shell.
# What it has changed is listed under $ledger before the change is made.
set -eu
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
LC_ALL=C
export PATH LC_ALL
umask 022
exec 3<&0 </dev/null

connection=${1:-}
ledger=/var/lib/boatswain
lock=/run/boatswain.lock
kubeconfig=/etc/kubernetes/kubelet.conf
bootstrap=/etc/kubernetes/bootstrap-kubelet.conf
pki=/var/lib/kubelet/pki
# Folders that the kubelet, containerd and CNI plugins fill by themselves.
state_folders='/var/lib/kubelet /var/lib/containerd /run/containerd /opt/containerd /var/log/pods
  /var/log/containers /var/lib/cni /etc/cni/net.d /usr/libexec/kubernetes'

fail() { printf '%s\n' "$*" >&2; exit 1; }
exists() { [ -e "$1" ] || [ -L "$1" ]; }
listed() { [ -f "$ledger/$1" ] && grep -Fxq -e "$2" "$ledger/$1"; }
add_to() { listed "$1" "$2" || printf '%s\n' "$2" >>"$ledger/$1"; }
entries() { if [ -f "$ledger/$1" ]; then cat "$ledger/$1"; fi; }
note() { printf '%s\n' "$2" >"$ledger/$1.new"; mv -f "$ledger/$1.new" "$ledger/$1"; }
receive() { dd bs=1M count="$1" iflag=fullblock,count_bytes status=none <&3; }
k8s_ctr() { ctr -n k8s.io "$@"; }
report_list() { entries "$2" | sed "s/^/$1 /"; }

# A script whose controller died may still be running.
wait_for_others() {
  exec 9>>"$lock"
  flock -w 60 9 || fail "an earlier boatswain command is still running"
}

# ---- Looking

last_words() {
  journalctl -q -u "$1" -n 200 -o cat 2>/dev/null >"$2" || true
  grep -E '"command failed"|^Error: |^containerd: |level=fatal|Failed at step' "$2" | tail -n 1 | grep . ||
    grep 'Main process exited' "$2" | tail -n 1 | grep . || echo "see journalctl -u $1"
}

report_service() {
  properties=$(systemctl show -p ActiveState -p UnitFileState -p NRestarts "$1.service")
  stale=no
  if [ -e "$ledger/stale-$1" ]; then stale=yes; fi
  printf 'service %s Stale=%s %s\n' "$1" "$stale" "$(echo "$properties" | tr '\n' ' ')"
  case $properties in
    *ActiveState=activating* | *ActiveState=failed*)
      log=$(mktemp)
      printf 'last-words %s %s\n' "$1" "$(last_words "$1" "$log" | cut -c 1-600)"
      rm -f "$log" ;;
  esac
}

report_file() {
  [ -f "$2" ] || return 0
  status=$(stat -L -c '%a %i-%s-%.9Y-%.9Z' -- "$2")
  if [ "${status#* }" = "$1" ]; then digest=unchanged; else digest=$(sha256sum <"$2"); fi
  printf 'file %s %s %s\n' "$status" "${digest%% *}" "$2"
}

report_machine() {
  if [ -e "$lock" ]; then wait_for_others; fi
  echo "kernel $(uname -s)"
  echo "arch $(uname -m)"
  echo "hostname $(uname -n)"
  echo "connection $connection"
  [ -d /run/systemd/system ] || return 0
  echo "machine-id $(cat /etc/machine-id)"
  for program in flock sha256sum containerd runc; do
    if path=$(command -v "$program"); then echo "program $program $path"; fi
  done
  if [ "$(grep -c . /proc/swaps 2>/dev/null)" -gt 1 ] 2>/dev/null; then echo swap; fi
  if systemctl -q is-enabled systemd-resolved.service 2>/dev/null; then echo resolved; fi
  for sign in "$kubeconfig" /var/lib/kubelet/kubeconfig /var/lib/rancher/*/agent/kubelet.kubeconfig; do
    if [ -e "$sign" ]; then echo "kubelet-sign $sign exists"; fi
  done
  if grep -qs ':280A 0*:0000 0A ' /proc/net/tcp /proc/net/tcp6; then echo "kubelet-sign port 10250 is in use"; fi
  report_service containerd
  report_service kubelet
  if [ -f "$kubeconfig" ] && [ -f "$pki/kubelet-client-current.pem" ]; then
    # The file holds the private key too, which stays here.
    sed -n '/^-----BEGIN CERTIFICATE/,/^-----END CERTIFICATE/s/^/certificate /p' "$pki/kubelet-client-current.pem"
  fi
  if [ -f "$bootstrap" ]; then sed -n 's/.*"token": *"\([a-z0-9]*\)\..*/token-id \1/p' "$bootstrap"; fi
  for list in format owner revision started imported; do report_list "$list" "$list"; done
  report_list ours files
  for blob in "$ledger"/staged/*; do
    if [ -f "$blob" ]; then echo "staged ${blob##*/}"; fi
  done
  if [ -d "$ledger/undo" ]; then echo can-roll-back; fi
}

# ---- Changing

make_parents() {
  parent=$(dirname -- "$1")
  while [ ! -d "$parent" ]; do
    add_to folders "$parent"
    parent=$(dirname -- "$parent")
  done
  mkdir -p -- "$(dirname -- "$1")"
}

# Renames into place, so that a running program keeps its old file and no reader sees half of one.
copy_over() {
  mkdir -p -- "$(dirname -- "$2")"
  cp -af -- "$1" "$2.boatswain-new"
  # This may be the only copy of a file that was the host's own.
  [ -L "$2.boatswain-new" ] || sync -- "$2.boatswain-new"
  mv -fT -- "$2.boatswain-new" "$2"
}

# Makes $2 as it was saved under $1: the same file, or none.
restore() {
  rm -f -- "$2.boatswain-new"
  if exists "$1$2"; then copy_over "$1$2" "$2"; elif [ ! -d "$2" ] || [ -L "$2" ]; then rm -f -- "$2"; fi
}

keep_for_undo() {
  if [ ! -d "$ledger/undo" ] || listed undo/list "$1"; then return 0; fi
  if exists "$1"; then copy_over "$1" "$ledger/undo/files$1"; fi
  add_to undo/list "$1"
}

claim() {
  current=$(entries owner)
  [ "$current" != "$1" ] || return 0
  [ "${current:--}" = "$2" ] || fail "another Host has just claimed this machine"
  mkdir -p "$ledger"
  chmod 700 "$ledger"
  if [ -z "$current" ]; then
    note format 1
    for folder in $state_folders; do
      if ! exists "$folder"; then
        add_to absent "$folder"
        exists "${folder%/*}" || add_to folders "${folder%/*}"
      elif [ -z "$(ls -A "$folder")" ]; then
        add_to empty "$folder"
        add_to modes "$(stat -L -c '%a %n' "$folder")"
      fi
    done
    if systemctl -q is-enabled kubelet.service 2>/dev/null; then add_to was-enabled kubelet; fi
    if systemctl -q is-enabled containerd.service 2>/dev/null; then add_to was-enabled containerd; fi
    if systemctl -q is-active containerd.service; then add_to was-active containerd; fi
    [ -e /sys/class/net/cni0 ] || add_to absent-links cni0
  fi
  note owner "$1"
}

stage() {
  mkdir -p "$ledger/staged"
  digest=$(receive "$2" | tee "$ledger/incoming" | sha256sum)
  if [ "${digest%% *}" != "$1" ] || [ "$(stat -c %s "$ledger/incoming")" != "$2" ]; then
    rm -f "$ledger/incoming"
    fail "a file of $2 bytes did not arrive whole; the disk under $ledger may be full"
  fi
  mv -f "$ledger/incoming" "$ledger/staged/$1"
}

record() {
  if listed files "$1"; then return 0; fi
  [ ! -d "$1" ] || fail "$1 is a folder"
  if exists "$1"; then copy_over "$1" "$ledger/originals$1"; else rm -f -- "$ledger/originals$1"; fi
  add_to files "$1"
}

write() {
  keep_for_undo "$3"
  make_parents "$3"
  rm -f -- "$3.boatswain-new"
  (umask 077 && cat "$ledger/staged/$2" >"$3.boatswain-new")
  chmod "$1" "$3.boatswain-new"
  mv -fT -- "$3.boatswain-new" "$3"
}

retire() {
  keep_for_undo "$1"
  restore "$ledger/originals" "$1"
  grep -Fxv -e "$1" "$ledger/files" >"$ledger/files.new" || true
  mv -f "$ledger/files.new" "$ledger/files"
}

keep_for_rollback() {
  mkdir -p "$ledger/undo"
  keep_for_undo "$ledger/files"
  keep_for_undo "$ledger/revision"
}

remove_credentials() { rm -f "$kubeconfig" "$bootstrap" "$bootstrap.new" "$pki"/kubelet-*.pem "$pki"/kubelet-*.tmp; }

give_token() {
  make_parents "$bootstrap"
  systemctl stop kubelet.service 2>/dev/null || true
  remove_credentials
  (umask 077 && receive "$1" >"$bootstrap.new")
  [ "$(stat -c %s "$bootstrap.new")" = "$1" ] || fail "the bootstrap token did not arrive whole"
  mv -f "$bootstrap.new" "$bootstrap"
}

start() {
  if [ -z "${reloaded:-}" ]; then systemctl daemon-reload; reloaded=yes; fi
  systemctl -q --no-reload enable "$1.service"
  if ! systemctl start "$1.service" 2>/dev/null; then
    log=$(mktemp)
    words=$(last_words "$1" "$log")
    rm -f "$log"
    fail "$1 does not start: $words"
  fi
}

restart() {
  systemctl stop "$1.service" 2>/dev/null || true
  systemctl reset-failed "$1.service" 2>/dev/null || true
  if [ "$1" = kubelet ]; then
    note started "$(date +%s)"
    # Heartbeats are dated in whole seconds, and the new kubelet's must be told from the old one's.
    if [ -f "$ledger/revision" ]; then sleep 1; fi
  fi
  start "$1"
  rm -f "$ledger/stale-$1"
}

pull() (
  if k8s_ctr images list -q | grep -Fxq -e "$1"; then exit 0; fi
  if [ -f /etc/kubernetes/proxy.env ]; then
    while IFS= read -r setting; do export "${setting?}"; done </etc/kubernetes/proxy.env
  fi
  k8s_ctr images pull --hosts-dir /etc/containerd/certs.d "$1" >/dev/null
)

drop_undo() {
  if [ -d "$ledger/undo" ]; then mv -T "$ledger/undo" "$ledger/undo-$$"; fi
  rm -rf "$ledger"/undo-*
}

commit() {
  for unit in containerd kubelet; do
    systemctl -q is-active "$unit.service" || fail "$unit stopped after the switch"
  done
  drop_undo
}

roll_back() {
  [ -d "$ledger/undo" ] || return 0
  # Newest first, so that the list of our files goes back only when the files have.
  entries undo/list | tac | while IFS= read -r path; do restore "$ledger/undo/files" "$path"; done
  # Done before the restarts: if those fail, a second rollback would overwrite someone's repairs.
  touch "$ledger/stale-containerd" "$ledger/stale-kubelet"
  rm -rf "$ledger/staged"
  drop_undo
  reloaded=
  restart containerd
  restart kubelet
}

# ---- Leaving

mounts_below() {
  real=$(readlink -f "$1") || return 0
  cut -d ' ' -f 2 /proc/self/mounts | grep -F "$real/" | sed 's/\\/\\0/g' | sort -r | while IFS= read -r escaped; do
    mount=$(printf '%b' "$escaped")
    case $mount in "$real"/*) printf '%s\n' "$mount" ;; esac
  done
}

# A volume that is still mounted holds someone's data, so nothing below it may be deleted.
unmount_below() {
  mounts_below "$1" | while IFS= read -r mount; do umount "$mount" 2>/dev/null || true; done
  left=$(mounts_below "$1" | head -n 1)
  [ -z "$left" ] || fail "cannot unmount $left"
}

remove_containers() {
  command -v ctr >/dev/null && systemctl start containerd.service 2>/dev/null || return 0
  for task in $(k8s_ctr tasks list -q); do k8s_ctr tasks delete --force "$task" >/dev/null 2>&1 || true; done
  for container in $(k8s_ctr containers list -q); do k8s_ctr containers delete "$container" || true; done
}

pod_processes() {
  find /sys/fs/cgroup -path '*/kubepods*' -name cgroup.procs -exec cat {} + 2>/dev/null | grep -vx 0 | sort -u
}

# Containers outlive containerd. One that kept running could write to a volume that has moved on.
kill_pod_processes() {
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    left=$(pod_processes)
    [ -n "$left" ] || return 0
    for process in $left; do kill -KILL "$process" 2>/dev/null || true; done
    sleep 1
  done
  fail "some of the node's containers do not stop"
}

remove_pod_network() {
  for namespace in /run/netns/cni-*; do
    if [ -e "$namespace" ]; then umount "$namespace" 2>/dev/null || true; rm -f "$namespace"; fi
  done
  for link in $(entries absent-links); do ip link delete "$link" 2>/dev/null || true; done
}

clean() {
  systemctl -q disable --now kubelet.service 2>/dev/null || true
  remove_credentials
  remove_containers
  systemctl -q disable --now containerd.service 2>/dev/null || true
  listed was-active containerd || systemctl kill --signal=KILL containerd.service 2>/dev/null || true
  systemctl reset-failed kubelet.service containerd.service 2>/dev/null || true
  kill_pod_processes
  unmount_below /var/lib/kubelet/pods
  unmount_below /var/lib/kubelet/plugins
  if listed absent /var/lib/cni || listed empty /var/lib/cni; then remove_pod_network; fi
  entries files | while IFS= read -r path; do restore "$ledger/originals" "$path"; done
  # Before the originals go, or a second cleaning would take the restored files for ours.
  rm -f "$ledger/files"
  for folder in $(entries absent) $(entries empty); do
    [ -d "$folder" ] || continue
    unmount_below "$folder"
    find "$folder/" -xdev -mindepth 1 -delete
  done
  entries modes | while read -r mode folder; do chmod "$mode" "$folder" 2>/dev/null || true; done
  { entries absent; entries folders; } | sort -r | while IFS= read -r folder; do
    rmdir -- "$folder" 2>/dev/null || true
  done
  systemctl daemon-reload
  for unit in $(entries was-enabled); do systemctl -q enable "$unit.service"; done
  for unit in $(entries was-active); do systemctl start "$unit.service"; done
  # The owner goes last: while it is there, the next probe knows that there is more to do.
  if [ -d "$ledger" ]; then find "$ledger" -mindepth 1 ! -path "$ledger/owner" -delete; fi
  rm -rf "$ledger" "$lock"
}

echo boatswain-begin
# `rest` is the line without its verb: a path comes last, and may hold spaces.
while IFS=' ' read -r verb rest <&3; do
  first=${rest%% *}
  after_first=${rest#* }
  case $verb in
    machine) report_machine ;;
    file) report_file "$first" "$after_first" ;;
    files-in) for path in "$rest"/*; do report_file - "$path"; done ;;
    lock) wait_for_others ;;
    owner-is) [ "$(entries owner)" = "${rest#-}" ] || fail "the machine no longer belongs to this Host" ;;
    claim) claim "$first" "$after_first" ;;
    stage) stage "$first" "$after_first" ;;
    keep-for-rollback) keep_for_rollback ;;
    mark-stale) : >"$ledger/stale-$rest" ;;
    record) record "$rest" ;;
    sync) sync "$ledger/files" "$ledger/owner" "$ledger" ;;
    write) write "$first" "${after_first%% *}" "${after_first#* }" ;;
    retire) retire "$rest" ;;
    registration) note registration.env "REGISTRATION=$rest" ;;
    give-token) give_token "$rest" ;;
    remove-token) rm -f "$bootstrap" ;;
    start) start "$rest" ;;
    restart) restart "$rest" ;;
    import) k8s_ctr images import "$ledger/staged/$rest" >/dev/null; add_to imported "$rest" ;;
    pull) pull "$rest" ;;
    revision) note revision "$rest"; rm -rf "$ledger/staged" ;;
    commit) commit ;;
    roll-back) roll_back ;;
    clean) clean ;;
    end) echo "time $(date +%s)"; echo boatswain-end ;;
    *) fail "unknown request $verb" ;;
  esac
done
