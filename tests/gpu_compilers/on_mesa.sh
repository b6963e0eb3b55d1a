#!/usr/bin/env bash
# Usage: on_mesa.sh FOLDER PYTHON ARGUMENT...
#
# Runs PYTHON, which is in a virtual environment, with one OpenCL device: llvmpipe posing as a GPU,
# from the Mesa that unpack_debian.sh put in FOLDER.
set -euo pipefail
root=$(realpath "$1")
python=$2
shift 2

cc -shared -fPIC -Wall -Werror -DROOT="\"$root\"" "$(dirname "$0")/redirect_paths.c" \
  -o "$root/redirect_paths.$$"
mv "$root/redirect_paths.$$" "$root/redirect_paths.so"

# Mesa needs its own suite's C library, also in the interpreters that tests start. So sys.executable
# is a script, in a second environment that has the packages of the first.
environment=$("$python" -c 'import sys; print(sys.prefix)')
mkdir -p "$root/venv/bin"
ln -sfn "$environment/lib" "$environment/pyvenv.cfg" "$root/venv"
cat >"$root/venv/bin/python" <<END
#!/bin/sh
exec "$root/run" --preload "$root/redirect_paths.so" --argv0 "\$0" "$(realpath "$python")" "\$@"
END
chmod +x "$root/venv/bin/python"

rm -f "$root/etc/OpenCL/vendors/mesa.icd"  # Clover, the older implementation.
export OCL_ICD_VENDORS=$root/etc/OpenCL/vendors
export RUSTICL_ENABLE=llvmpipe RUSTICL_DEVICE_TYPE=gpu
# Most of the time goes in compiling, which these two shorten.
export LP_NATIVE_VECTOR_WIDTH=128 GALLIVM_PERF=nopt
export MESA_SHADER_CACHE_DIR=$root/cache
export OPKILN_TEST_DEVICES=opencl
exec "$root/venv/bin/python" "$@"
