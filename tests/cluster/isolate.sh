#!/bin/sh
# Run a command where a Kubernetes node can live without touching the machine: in namespaces of its own, with no
# uplink. Every process, mount and network rule ends with the command. Needs root.
set -eu
if [ $$ != 1 ]; then
    exec unshare --net --mount --pid --uts --ipc --fork --mount-proc --kill-child "$0" "$@"
fi

for folder in /run /var/log /var/lib; do mount -t tmpfs tmpfs $folder; done
# crun cannot use the cgroup2 mount of a hybrid hierarchy, and nothing here may change a cgroup.
if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
findmnt --list --noheadings --output TARGET --types cgroup,cgroup2 | xargs -r -n 1 mount -o remount,bind,ro
mount --make-rshared /

# The kubelet insists on these machine-wide settings, so it is shown private copies.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    copy=$(mktemp -p /run)
    echo "${setting#*=}" > "$copy"
    mount --bind "$copy" "/proc/sys/${setting%=*}"
done

hostname node
echo "127.0.0.1 localhost node" > /run/hosts
mount --bind /run/hosts /etc/hosts
ip link set lo up
ip link add pods type bridge
ip address add 10.244.0.1/24 dev pods
ip link set pods up
ip route add 10.96.0.0/24 dev pods
echo 1 > /proc/sys/net/ipv4/ip_forward

# This shell stays the first process, to collect the orphans of the pods.
DOWNWIND_ISOLATED=1 "$@"
