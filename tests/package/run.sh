#!/bin/sh
# Builds a clone of the last commit, installs it by `make install` and as a .deb, deletes the clone,
# and uses both. As root on a machine without jitsvc, the .deb is really installed, and purged
# afterwards; otherwise it is only unpacked.
set -eu
source=$PWD
work=$(mktemp -d)
prefix="$work/a prefix"
installed=
trap '[ -z "$installed" ] || dpkg --purge jitsvc >/dev/null; rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
unset JITSVC_PLUGIN_PATH PKG_CONFIG_PATH MAKEFLAGS
export JITSVC_CACHE_DIR="$work/cache"

say() { echo "test-package: $*"; }
fail() {
    say "$*" >&2
    exit 1
}
# Optimising would only make this test slower.
build() { make -s -j"$(nproc)" -C "$work/clone" BUILD=build CFLAGS=-O0 "$@"; }

# usage: use_program FOLDER PREFIX
use_program() {
    mkdir "$work/$1"
    cd "$work/$1"
    "$PYTHON" "$source/tests/package/main_job.py" "$2/bin/jitsvc"
    for file in share/man/man1/jitsvc.1 share/bash-completion/completions/jitsvc; do
        [ -s "$2/$file" ] || [ -s "$2/$file.gz" ] || fail "$2/$file is missing"
    done
}

# pkg-config escapes the spaces in paths, hence eval.
use_library() {
    libdir=$(pkg-config --variable=libdir jitsvc)
    compile="${CC:-cc} host.c $(pkg-config --cflags jitsvc)"
    cp "$source/tests/package/host.c" .
    eval "$compile $(pkg-config --libs jitsvc) -Wl,-rpath,$libdir -o shared"
    eval "$compile $libdir/libjitsvc.a -Wl,--as-needed $(pkg-config --static --libs jitsvc) -o static"
    readelf -d shared | grep -q 'libjitsvc\.so\.[0-9]' || fail "the shared library was not used"
    ! readelf -d static | grep -q 'libjitsvc' || fail "the static library was not used"
    ./shared
    ./static
}

git diff --quiet HEAD || say "changes that are not committed are left out"
git -c advice.detachedHead=false clone -q "file://$source" "$work/clone"
build install PREFIX="$prefix"
build deb dist
mv "$work"/clone/build/*.deb "$work/jitsvc.deb"

say "the source archive holds the whole tree"
tar -xzf "$work"/clone/build/jitsvc-*.tar.gz -C "$work"
diff -r -x .git -x build "$work/clone" "$work"/jitsvc-*/
rm -rf "$work/clone"

say "installed from a clone"
use_program from-clone "$prefix"
(export PKG_CONFIG_PATH="$prefix/lib/pkgconfig" && use_library)

say "uninstalling leaves only the user's own files"
touch "$prefix/share/jitsvc/plugins/mine.ini"
make -s -C "$work"/jitsvc-*/ uninstall PREFIX="$prefix"
left=$(find "$prefix" ! -type d)
[ "$left" = "$prefix/share/jitsvc/plugins/mine.ini" ] || fail "uninstall left: $left"
rm -rf "$work"/jitsvc-*/

if [ "$(id -u)" = 0 ] && [ ! -e /usr/bin/jitsvc ] && ! dpkg -s jitsvc >/dev/null 2>&1; then
    say "installed from the .deb"
    installed=yes
    # Container images tell dpkg to leave manuals out.
    dpkg --path-include='*' -i "$work/jitsvc.deb" >/dev/null
    use_program from-deb /usr
    use_library
else
    say "unpacked from the .deb (installing it takes root, and a machine without jitsvc)"
    dpkg-deb -x "$work/jitsvc.deb" "$work/root"
    use_program from-deb "$work/root/usr"
fi
say "passed"
