# shellcheck shell=bash
# Sourced after environment.sh: a minimal Debian 12 in a folder. Both functions need root.

# make_bare_root FOLDER, unless it is there. DEBIAN_MIRROR replaces debootstrap's default.
make_bare_root() {
    [[ ! -d $1 ]] || return 0
    scripts/install-packages bare-root
    rm -rf "$1.part"
    debootstrap --variant=minbase bookworm "$1.part" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
    mv "$1.part" "$1"
}

# in_root FOLDER COMMAND...: as nobody. Its mounts and its network, which is only a loopback, end with it.
in_root() {
    # shellcheck disable=SC2016
    unshare --mount --net sh -e -c '
        ip link set lo up
        mount -t proc proc "$0/proc"
        mount -t sysfs -o ro sysfs "$0/sys"
        mount --rbind /dev "$0/dev"
        mount -t tmpfs tmpfs "$0/dev/shm"
        exec chroot --userspec=65534:65534 "$0" env -i PATH=/usr/bin:/bin HOME=/tmp/home "$@"' "$@"
}
