# shellcheck shell=sh
# Runs FRR's daemons with no configuration: the speaker gives them theirs, through their sockets in /var/run/frr.
cd /var/run/frr || exit
rm -f ./*.pid ./*.vty ./*.api
daemons=
trap 'kill $daemons 2>/dev/null; wait; exit' TERM

start() {
  daemon=$1
  shift
  "/usr/lib/frr/$daemon" --vty_port 0 --config_file /dev/null --log stdout --log-level informational "$@" &
  daemons="$daemons $!"
  until [ -S "$daemon.vty" ]; do
    [ -d "/proc/$!" ] || exit 1
    sleep 0.1
  done
  # The speaker is root with no power over others' files.
  chown 0 "$daemon.vty"
}
start zebra --retain
start bfdd
# The Nodes connect to their routers, and take no connections.
start bgpd --bgp_port 0

# When one ends, all begin anew.
while sleep 1 & wait $!; do
  for process in $daemons; do [ -d "/proc/$process" ] || exit 1; done
done
