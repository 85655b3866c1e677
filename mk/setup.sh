#!/bin/sh
# Installs those of the named Debian or Ubuntu packages that are missing, and says which.
# A name that ends in `?` is installed only where the distribution has it.
set -euf
if ! command -v dpkg-query >/dev/null; then
    echo "setup: this is not Debian or Ubuntu; install the equivalents of: $*" >&2
    exit 1
fi
missing= perhaps=
for word; do
    package=${word%\?}
    if dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed'; then
        continue
    elif [ "$word" = "$package" ] || [ -n "$(apt-cache madison "$package")" ]; then
        missing="$missing $package"
    else # apt may know it once its lists are updated
        perhaps="$perhaps ?exact-name($package)"
    fi
done
if [ -z "$missing" ]; then
    echo "setup: nothing to install"
    exit 0
fi
sudo=
if [ "$(id -u)" != 0 ]; then
    if ! command -v sudo >/dev/null; then
        echo "setup: there is no sudo; as root, run: apt-get install$missing" >&2
        exit 1
    fi
    sudo=sudo
fi
echo "setup: installing$missing"

# dpkg prints several lines for each package, so the output is shown only after a failure.
apt_get() {
    log=$($sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@" \
        2>&1 </dev/null) && return
    printf '%s\nsetup: apt-get %s failed\n' "$log" "$1" >&2
    return 1
}
# A broken source of some other program need not stop the install.
apt_get update || true
# shellcheck disable=SC2086 # one word per package
apt_get install -y --no-install-recommends $missing $perhaps && exit
sources=$(apt-cache policy)
if echo "$sources" | grep -q o=Ubuntu && ! echo "$sources" | grep -q c=universe; then
    echo "setup: some packages are in Ubuntu's universe; add that beside main in apt's sources" >&2
fi
exit 1
