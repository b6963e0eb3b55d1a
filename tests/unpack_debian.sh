#!/usr/bin/env bash
# Usage: unpack_debian.sh FOLDER SUITE PACKAGE...
#
# Unpacks packages of any Debian suite into FOLDER, with all that they depend on. It needs no root,
# and leaves the system's apt state alone. `FOLDER/run PROGRAM ARGUMENT...` then starts a program
# with that suite's libraries, its C library included. If SOURCE names a package, its upstream
# source goes into FOLDER/source.
set -euo pipefail
root=$(realpath -m "$1")
suite=$2
shift 2

# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | sed -n '\|/debian/$|{p;q}') || true
if [[ -z $mirror ]]; then
  echo "apt has no Debian mirror among its sources, and $* must come from one." >&2
  exit 1
fi

rm -rf "$root"
state=$root/apt
mkdir -p "$state"/{lists,cache/archives}/partial
touch "$state/status"
for kind in deb ${SOURCE:+deb-src}; do
  echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
done >"$state/sources.list"
apt=(apt-get -qq -o "Dir::Etc::sourcelist=$state/sources.list" -o Dir::Etc::sourceparts=-
  -o "Dir::State::lists=$state/lists" -o "Dir::State::status=$state/status"
  -o "Dir::Cache=$state/cache" -o Debug::NoLocking=1 -o Acquire::Languages=none)
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --no-install-recommends "$@"
for package in "$state"/cache/archives/*.deb; do
  dpkg-deb --extract "$package" "$root"
  dpkg-deb --show "$package" >>"$root/versions"
done
if [[ -n ${SOURCE:-} ]]; then
  (cd "$state" && "${apt[@]}" source --download-only "$SOURCE")
  tar -xf "$state"/*.orig.tar.* --one-top-level="$root/source" --strip-components=1
fi
rm -rf "$state" "$root/run"

loader=$(find "$root" -type f -name 'ld-linux-*.so.*' -print -quit)
libraries=$(dirname "$loader")
cat >"$root/run" <<END
#!/bin/sh
exec "$loader" --library-path "$libraries:$root/usr/lib/$(basename "$libraries")" "\$@"
END
chmod +x "$root/run"
