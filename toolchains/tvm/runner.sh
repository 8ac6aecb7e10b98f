#!/bin/sh
# Links TVM's artifact where it will run, and runs it. The emulator is qemu with a cross compiler.
here=$(cd "$(dirname "$0")" && pwd)
export LD_LIBRARY_PATH="$here/tvm/lib:$here/tvm_ffi/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
compiler=${CC:-cc} emulator=
if [ -n "$OPMATRIX_EMULATED" ]; then
    compiler=aarch64-linux-gnu-gcc
    emulator="qemu-aarch64 -cpu cortex-a72 -L ${QEMU_LD_PREFIX:-/usr/aarch64-linux-gnu}"
fi

lacks() {
    if [ -n "$emulator" ]; then
        echo "the emulator needs: apt-get install qemu-user g++-aarch64-linux-gnu"
    else
        echo "$1"
    fi
    exit 11
}

if [ "$1" = check ]; then
    # A board's own build of the runtime, which Apache's wheels are not, can have OpenCL.
    runtime=${TVM_RUNTIME:-$here/tvm/lib/libtvm_runtime.so}
    [ "$OPMATRIX_TARGET" != mali ] || [ -n "$TVM_RUNTIME" ] ||
        lacks "mali needs a libtvm_runtime.so with OpenCL; name it as TVM_RUNTIME in the settings"
    command -v "$compiler" >/dev/null || lacks "it has no C compiler: apt-get install gcc"
    [ -z "$emulator" ] || command -v qemu-aarch64 >/dev/null || lacks
    "$compiler" -O1 -I tvm_ffi/include runner.c tvm_ffi/lib/libtvm_ffi.so -ldl \
        -Wl,--allow-shlib-undefined -o runner || lacks "its C compiler can't build a program"
    said=$($emulator ./runner "$runtime" 2>&1) || lacks "TVM's runtime can't be loaded: $said"
    echo "runtime: ${TVM_RUNTIME:-the same release as the compiler}"
    [ -z "$emulator" ] || echo "emulator: $(qemu-aarch64 --version | head -n 1) as a Cortex-A72"
    exit 0
fi

if [ ! -f model.so ]; then
    tar xmf artifact.tar && "$compiler" -shared -fPIC ./*.o -lm -o model.so || exit 1
fi
set -- "$here/runner" "${TVM_RUNTIME:-$here/tvm/lib/libtvm_runtime.so}" ./model.so
[ -n "$emulator" ] || exec "$@"
# shellcheck disable=SC3045  # Every shell with qemu beside it has -c.
ulimit -c 0
$emulator "$@" 2>qemu.log
status=$?
cat qemu.log
# qemu names each signal that is the program's. It ends by any other through a fault of its own.
if [ $status -gt 128 ] && ! grep -q "uncaught target signal" qemu.log; then
    echo "qemu itself failed with status $status"
    exit 1
fi
exit $status
