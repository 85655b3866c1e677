#!/bin/sh
# Installs those of the Debian or Ubuntu packages named that are missing, and says which.
set -eu
if ! command -v dpkg-query >/dev/null; then
    echo "setup: this is not Debian or Ubuntu; install the equivalents of: $*" >&2
    exit 1
fi
missing=
for package; do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
        missing="$missing $package"
done
if [ -z "$missing" ]; then
    echo "setup: nothing to install"
    exit 0
fi
echo "setup: installing$missing"
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update -qq
# shellcheck disable=SC2086 # one word per package
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
