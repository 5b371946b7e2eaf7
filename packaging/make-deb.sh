#!/bin/sh
# make-deb.sh WORK VERSION OUTPUT_DIRECTORY: packs what was installed in WORK/debian/scopetop.
set -eu
version=$2
output=$(realpath "$3")
cd "$1"
root=debian/scopetop
architecture=$(dpkg --print-architecture)

strip "$root/usr/bin/scopetop"
gzip -9n "$root"/usr/share/man/man1/*.1
mv "$root/usr/share/doc/scopetop/LICENSE" "$root/usr/share/doc/scopetop/copyright"

# dpkg-shlibdeps wants to be in a source package, however bare.
printf 'Source: scopetop\n\nPackage: scopetop\nArchitecture: any\n' >debian/control
mkdir -m 755 "$root/DEBIAN"
depends=$(dpkg-shlibdeps -O "$root/usr/bin/scopetop")

cat >"$root/DEBIAN/control" <<EOF
Package: scopetop
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The scopetop project} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: ${depends#shlibs:Depends=}
Section: devel
Priority: optional
Description: time the functions and marked scopes of a running program
 An eBPF tracer with a live view, summaries, recordings and a Prometheus
 exporter, and the header for its markers.
EOF
(cd "$root" && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)
dpkg-deb --root-owner-group --build "$root" "$output/scopetop_${version}_$architecture.deb"
