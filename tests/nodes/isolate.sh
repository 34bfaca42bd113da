#!/usr/bin/env bash
# Runs a command in network, mount and PID namespaces of its own. What it starts has no way out to
# a network, and ends when it does. The nodes plug into the bridge `hub`.
set -euo pipefail

if [ $$ != 1 ]; then
  if [ "$(id -u)" != 0 ]; then
    echo "Real kubelets need root." >&2
    exit 1
  fi
  for program in containerd runc busybox ip /usr/lib/cni/bridge; do
    if ! command -v "$program" >/dev/null; then
      echo "$program is missing. On Debian or Ubuntu:" >&2
      echo "  apt-get install containerd runc containernetworking-plugins busybox-static iproute2" >&2
      exit 1
    fi
  done
  # Not even a privileged container can then reboot the machine, set its clock or load a module.
  exec unshare --net --mount --pid --mount-proc --fork --kill-child \
    setpriv --bounding-set=-sys_boot,-sys_time,-sys_module,-sys_rawio "$0" "$@"
fi

mount -t tmpfs scratch /dev/shm
mount -t tmpfs run /run
ip link set lo up
ip link add hub address 02:00:00:00:00:01 type bridge
# The address of the Service `kubernetes`.
ip address add 10.43.0.1/24 dev hub
ip link set hub up
# A process with PID 1 ignores Ctrl-C unless it asks for it.
trap 'exit 130' INT TERM
USHER_TEST_ISOLATED=1 "$@" &
wait $!
