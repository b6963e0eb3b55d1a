#!/bin/sh
# Builds the stand-in for libcuda and NVRTC into a folder, which then goes on LD_LIBRARY_PATH.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
# Fortified jumps refuse to switch between stacks.
"${CXX:-c++}" -std=c++20 -O1 -U_FORTIFY_SOURCE -shared -fPIC -Wall -Werror -I"$here/../../cpp" \
  -DON_HOST_HEADER="\"$here/on_host.h\"" "$here/stand_in.cc" -o "$1/libcuda.so.1"
ln -sf libcuda.so.1 "$1/libnvrtc.so.12"
