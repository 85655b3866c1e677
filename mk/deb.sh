#!/bin/sh
# Packs an installed tree, which lies at WORK/debian/jitsvc as Debian's tools expect.
# usage: deb.sh TREE VERSION MAINTAINER OUTPUT_DIR
set -eu
tree=$1 version=$2 maintainer=$3 output=$4
umask 022
cd "$tree"
library=$(find usr/lib -type f -name 'libjitsvc.so.*')
strip --strip-unneeded usr/bin/jitsvc "$library"
strip --strip-debug usr/lib/*/libjitsvc.a
gzip -9n usr/share/man/man1/jitsvc.1
size=$(du -sk . | cut -f1)
mkdir DEBIAN
find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
echo 'activate-noawait ldconfig' >DEBIAN/triggers
echo "libjitsvc ${library##*.so.} jitsvc (>= $version)" >DEBIAN/shlibs

cd ../..
printf 'Source: jitsvc\n\nPackage: jitsvc\nArchitecture: any\n' >debian/control
libraries=$(dpkg-shlibdeps -O "$tree/usr/bin/jitsvc" "$tree/$library")

# The CPU back end compiles plugins with the host's compiler. CUDA is opened at run time, from
# wherever it is installed, so no package of it is named. libheif is opened at run time too.
cat >"$tree/DEBIAN/control" <<END
Package: jitsvc
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: $maintainer
Installed-Size: $size
Depends: ${libraries#shlibs:Depends=}, g++
Recommends: libheif1, libheif-plugin-aomenc
Section: graphics
Priority: optional
Description: runs CUDA plugins on images and arrays, on GPUs or the CPU
 jitsvc compiles small CUDA plugins at run time, fuses them into pipelines and
 runs batches of TIFF, PNG, JPEG and NumPy files through them. This package
 has the program, its plugins, and the C library with its header.
END
find "$tree" -type d -exec chmod 755 {} +
dpkg-deb --root-owner-group --build "$tree" "$output"
