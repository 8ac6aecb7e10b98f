"""The GPU and its memory through ctypes, so that an environment needs no pycuda."""

import ctypes
import json
import os
from typing import Any, NamedTuple, Tuple

import numpy as np

CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76
OUT_OF_MEMORY = 2


class Gpu(NamedTuple):
    name: str
    capability: Tuple[int, int]
    cuda: str


class DeviceFull(Exception):
    pass


def first_gpu() -> Gpu:
    """Asks in a child: a process that has started CUDA can't fork one that uses it."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.write(writer, json.dumps(_probe()).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        answer = json.loads(pipe.read() or '"the driver did not answer"')
    os.waitpid(child, 0)
    if isinstance(answer, str):
        raise RuntimeError(
            f"no NVIDIA GPU ({answer}): it needs one, with its driver, and in a container the "
            "NVIDIA Container Toolkit; Podman ignores the request for one"
        )
    name, major, minor, cuda = answer
    return Gpu(name, (major, minor), f"{cuda // 1000}.{cuda % 1000 // 10}")


def _probe() -> Any:
    """The facts of device 0, or the reason that there are none."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "libcuda.so.1 does not load"
    device, major, minor, version = (ctypes.c_int() for _ in range(4))
    name = ctypes.create_string_buffer(256)
    status = (
        cuda.cuInit(0)
        or cuda.cuDeviceGet(ctypes.byref(device), 0)
        or cuda.cuDeviceGetName(name, len(name), device)
        or cuda.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, device)
        or cuda.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, device)
        or cuda.cuDriverGetVersion(ctypes.byref(version))
    )
    if status:
        return f"the driver gave error {status}"
    return name.value.decode(errors="replace"), major.value, minor.value, version.value


class Memory:
    """Device buffers, by the driver's own library: TensorRT's newer wheels bring no libcudart.
    None is freed, since the cell's process ends with the cell."""

    def __init__(self) -> None:
        self._cuda = cuda = ctypes.CDLL("libcuda.so.1")
        # Undeclared, ctypes would cut addresses and sizes to 32 bits.
        address, size = ctypes.c_void_p, ctypes.c_size_t
        cuda.cuMemAlloc_v2.argtypes = [ctypes.POINTER(address), size]
        cuda.cuMemcpyHtoD_v2.argtypes = cuda.cuMemcpyDtoH_v2.argtypes = [address, address, size]
        device, context = ctypes.c_int(), address()
        self._check(cuda.cuInit(0))
        self._check(cuda.cuDeviceGet(ctypes.byref(device), 0))
        # The primary context is the one that TensorRT uses.
        self._check(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))
        self._check(cuda.cuCtxSetCurrent(context))

    def allocate(self, size: int) -> int:
        address = ctypes.c_void_p()
        # TensorRT takes no null address, even for an empty tensor.
        self._check(self._cuda.cuMemAlloc_v2(ctypes.byref(address), max(size, 1)))
        return address.value or 0

    def upload(self, array: Any) -> int:
        address = self.allocate(array.nbytes)
        if array.nbytes:
            self._check(self._cuda.cuMemcpyHtoD_v2(address, array.ctypes.data, array.nbytes))
        return address

    def download(self, address: int, shape: Tuple[int, ...], dtype: str) -> Any:
        array = np.empty(shape, dtype)
        if array.nbytes:
            self._check(self._cuda.cuMemcpyDtoH_v2(array.ctypes.data, address, array.nbytes))
        return array

    def wait(self) -> str:
        """Waits for the kernels, and returns the error that they left, if any."""
        status = self._cuda.cuCtxSynchronize()
        return self._describe(status) if status else ""

    def _describe(self, status: int) -> str:
        text = ctypes.c_char_p()
        self._cuda.cuGetErrorString(status, ctypes.byref(text))
        return "CUDA error: " + (text.value or b"%d" % status).decode(errors="replace")

    def _check(self, status: int) -> None:
        if status == OUT_OF_MEMORY:
            raise DeviceFull("the GPU has too little free memory for the inputs and outputs")
        if status:
            raise RuntimeError(self._describe(status))
