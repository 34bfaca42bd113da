#!/bin/sh
# PID 1 of a node. It ends when someone makes the file /reboot, or asks for a reboot as one would ask
# systemd. The kernel then kills every process of the node, as a power cut would.
set -eu
name=$1 address=$2

cd /
umount -l /old
mount --make-rshared /
hostname "$name"
mkdir -p /run/systemd/system
# SIGRTMIN+5 in glibc.
# shellcheck disable=SC2172 # a real-time signal has no name here
trap 'touch /reboot' 39

containerd >>/var/log/containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
for image in /images/*.tar; do
    [ -e "$image" ] || continue
    ctr --namespace k8s.io images import "$image"
    rm "$image"
done
kubelet --config /etc/kubelet.yaml --kubeconfig /etc/kubeconfig --node-ip "$address" >>/var/log/kubelet.log 2>&1 &

until [ -e /reboot ]; do sleep 1; done
rm /reboot
