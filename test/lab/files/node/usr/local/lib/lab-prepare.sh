set -eu

# Thanks to the cgroup namespace, these are the node's own subtrees.
for hierarchy in $(findmnt --list --noheadings --types cgroup --output TARGET); do
	mount -o remount,bind,rw "$hierarchy"
done
# A real reboot leaves no cgroups of old pods, and the kubelet would spend seconds on each.
for pods in /sys/fs/cgroup/*/kubepods; do
	[ ! -d "$pods" ] || find "$pods" -depth -type d -delete
done
ln -sf /dev/null /dev/kmsg
mount --make-rshared /

# The kubelet insists on these values. It gets private copies, and the shared kernel stays as it is.
mkdir -p /run/lab
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	name=${setting%=*}
	copy=/run/lab/${name##*/}
	echo "${setting#*=}" >"$copy"
	mount --bind "$copy" "/proc/sys/$name"
done
