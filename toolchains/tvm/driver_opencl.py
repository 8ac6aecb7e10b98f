"""Runs the OpenCL kernels that TVM wrote for a Mali on PoCL, which computes them on this CPU.

Apache's wheels have no OpenCL runtime. So TVM's own host code calls each kernel by its name, and
finds a function of ours. It keeps its tensors in plain memory, where PoCL works on them in place.
"""

import ctypes
import os
import re
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import TYPE_CHECKING, Any, Dict, List, Tuple

if TYPE_CHECKING:
    from opmatrix import Job

INSTALL = "the emulator needs: apt-get install pocl-opencl-icd ocl-icd-libopencl1"
_CPU_DEVICE, _IN_PLACE, _PLATFORM_VERSION, _BUILD_LOG = 2, 1 | 8, 0x0901, 0x1183
_SCALARS = {"int": ctypes.c_int32, "long": ctypes.c_int64, "float": ctypes.c_float}
# An exception can't pass through TVM's code without looking like its own.
failures: List[str] = []
_pocl: List["_PoCL"] = []


def launch_recorder(tags: Dict[str, List[str]]) -> Any:
    """An instrument that notes what the last arguments of each kernel's call stand for."""
    import tvm

    @tvm.instrument.pass_instrument
    class Recorder:
        def run_after_pass(self, module: Any, info: Any) -> None:
            if info.name.endswith(("SplitHostDevice", "LowerDeviceKernelLaunch")):
                for name, function in module.functions_items():
                    for key in function.attrs.keys() if function.attrs else ():
                        if str(key).endswith("kernel_launch_params"):
                            tags[name.name_hint] = list(map(str, function.attrs[key]))

    return Recorder()


def take_over(job: "Job", module: Any, tags: Dict[str, List[str]]) -> None:
    """Puts a function of ours in the place of each of the module's kernels."""
    import tvm_ffi

    memory = tvm_ffi.get_global_func("device_api.cpu")
    tvm_ffi.register_global_func("device_api.opencl", memory, override=True)
    if not _pocl:
        _pocl.append(_PoCL(job))
    for each in list(module.imports):
        if each.kind != "opencl":
            take_over(job, each, tags)
            continue
        module.clear_imports()
        for source in re.split(r"^// Function: ", each.inspect_source(""), flags=re.MULTILINE)[1:]:
            name, text = source.split("\n", 1)
            launch = _pocl[0].launcher(name, text, tags[name])
            tvm_ffi.register_global_func(name, launch, override=True)


class _PoCL:
    """Whatever goes wrong in it is outside the stage, and so never TVM's."""

    def __init__(self, job: "Job") -> None:
        self._job = job
        os.environ.update(POCL_CACHE_DIR=os.getcwd(), POCL_MAX_PTHREAD_COUNT="1")
        try:
            self._library = ctypes.CDLL("libOpenCL.so.1")
        except OSError:
            job.unavailable(INSTALL)
        platforms, count, self._device = (c_void_p * 16)(), c_uint(), c_void_p()
        self._library.clGetPlatformIDs(16, platforms, byref(count))
        for platform in map(c_void_p, platforms[: count.value]):
            version = self._text("clGetPlatformInfo", platform, _PLATFORM_VERSION)
            if "pocl" in version.lower():
                self._call(
                    "clGetDeviceIDs", platform, c_uint64(_CPU_DEVICE), 1, byref(self._device), None
                )
                job.note(emulator=" ".join(version.split()[2:4]) + " on this CPU")
        if not self._device:
            job.unavailable(INSTALL)
        self._context = self._make("clCreateContext", None, 1, byref(self._device), None, None)
        self._queue = self._make("clCreateCommandQueue", self._context, self._device, c_uint64(0))

    def launcher(self, name: str, source: str, tags: List[str]) -> Any:
        program = self._make(
            "clCreateProgramWithSource", self._context, 1, byref(c_char_p(source.encode())), None
        )
        if self._library.clBuildProgram(program, 1, byref(self._device), None, None, None):
            log = self._text("clGetProgramBuildInfo", program, self._device, _BUILD_LOG)
            self._job.unavailable(
                f"PoCL can't build the kernel {name}: {' '.join(log.split())[:400]}"
            )
        kernel = self._make("clCreateKernel", program, name.encode())
        declared = re.findall(rf"void {name}\((.*?)\)", source)[0].split(",")

        def launch(*arguments: Any) -> None:
            try:
                with self._job.outside_stage():
                    sizes = dict(zip(tags, arguments[len(arguments) - len(tags) :]))
                    self._launch(
                        kernel, list(zip(declared, arguments[: len(arguments) - len(tags)])), sizes
                    )
            except Exception as error:
                failures.append(f"the emulator failed on the kernel {name}: {error!r}")

        return launch

    def _launch(
        self, kernel: c_void_p, operands: List[Tuple[str, Any]], sizes: Dict[str, int]
    ) -> None:
        for position, (declared, given) in enumerate(operands):
            if "*" in declared:
                # A CPU device takes the address as it is, so the size doesn't matter.
                value: Any = self._make(
                    "clCreateBuffer", self._context, c_uint64(_IN_PLACE), c_size_t(1), given
                )
            else:
                value = _SCALARS[declared.split()[0]](given)
            self._call(
                "clSetKernelArg", kernel, position, c_size_t(ctypes.sizeof(value)), byref(value)
            )
        local = [sizes.get(f"threadIdx.{axis}", 1) for axis in "xyz"]
        whole = [sizes.get(f"blockIdx.{axis}", 1) * size for axis, size in zip("xyz", local)]
        ranges = ((c_size_t * 3)(*each) for each in (whole, local))
        self._call("clEnqueueNDRangeKernel", self._queue, kernel, 3, None, *ranges, 0, None, None)
        self._call("clFinish", self._queue)

    def _call(self, name: str, *arguments: Any) -> None:
        status = getattr(self._library, name)(*arguments)
        if status:
            raise OSError(f"{name} returned {status}")

    def _make(self, name: str, *arguments: Any) -> c_void_p:
        function, status = getattr(self._library, name), c_int()
        function.restype = c_void_p
        made = c_void_p(function(*arguments, byref(status)))
        if status.value:
            raise OSError(f"{name} returned {status.value}")
        return made

    def _text(self, name: str, *arguments: Any) -> str:
        text = ctypes.create_string_buffer(1 << 16)
        self._call(name, *arguments, c_size_t(len(text)), text, None)
        return text.value.decode(errors="replace")
