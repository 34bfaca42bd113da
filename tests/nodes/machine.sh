#!/usr/bin/env bash
# machine.sh ROOT NUMBER: boots the node n<NUMBER> in fresh namespaces, and again whenever its init ends.
set -euo pipefail
root=$1 number=$2
name=n$number address=10.43.0.$((100 + number))
[ -n "${USHER_TEST_ISOLATED:-}" ] || { echo "Run this through isolate.sh." >&2 && exit 1; }

# bind_read_only FROM TO
bind_read_only() {
  mount --bind "$1" "$2"
  mount -o remount,bind,ro "$2"
}

# As PID 1 of the node: gives it the kernel's file systems, with nothing writable that it shares with
# this machine, and leaves every other file system behind.
enter() {
  mount --bind "$root" "$root"
  cd "$root"
  mount -t tmpfs run run
  mount -t tmpfs -o mode=755 dev dev
  cp -a /dev/{full,null,random,tty,urandom,zero} dev
  cp -a /dev/null dev/kmsg
  mkdir dev/shm

  mount -t sysfs -o ro sysfs sys
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    bind_read_only /sys/fs/cgroup sys/fs/cgroup
  else
    mount -t tmpfs cgroups sys/fs/cgroup
    for hierarchy in /sys/fs/cgroup/*; do
      mkdir ".$hierarchy"
      bind_read_only "$hierarchy" ".$hierarchy"
    done
  fi

  mount -t proc proc proc
  bind_read_only proc/sys proc/sys
  mount --bind proc/sys/net proc/sys/net
  mount -o remount,bind,rw proc/sys/net
  # The kubelet insists on these values. It finds them in plain files.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000 \
    "kernel/random/boot_id=$(cat /proc/sys/kernel/random/uuid)"; do
    file=$(mktemp run/sysctl.XXXXXX)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "proc/sys/${setting%=*}"
  done

  pivot_root . old
  exec /bin/env -i PATH=/bin:/usr/bin LD_LIBRARY_PATH=/usr/lib /init "$name" "$address"
}

if [ $$ = 1 ]; then
  enter
fi

cat >"$root/etc/cni/net.d/pods.conf" <<EOF
{"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "isDefaultGateway": true,
 "ipam": {"type": "host-local", "subnet": "10.44.$number.0/24", "dataDir": "/run/cni-addresses"}}
EOF
ip route add "10.44.$number.0/24" via "$address"

while true; do
  ip netns add "$name"
  ip link add "$name" type veth peer name eth0 address "02:00:00:00:01:0$number" netns "$name"
  ip link set "$name" master hub up
  ip -netns "$name" -batch - <<EOF
link set lo up
link set eth0 up
address add $address/24 dev eth0
route add default via 10.43.0.1
EOF
  nsenter "--net=/run/netns/$name" unshare --mount --pid --uts --ipc --fork --kill-child "$0" "$@"
  ip link delete "$name"
  ip netns delete "$name"
  sleep 5
done
