"""Sets up the SDK that the wheel holds, and runs a compiled file on its emulator."""

import importlib.util
import json
import os
import re
import subprocess
import sys
import tarfile
from typing import TYPE_CHECKING, Any, Dict, List
from unittest import mock

if TYPE_CHECKING:
    from opmatrix import Job

LIBRARIES = "vsi_sdk/prebuilt-sdk/x86_64_linux"
# The SDK has no program that runs a compiled file, so this one makes the calls of OpenVX that a
# board's would. `emulate FILE describe` writes ports.json. `emulate FILE run` reads and writes
# port-N.bin. Status 10 is the runtime's refusal, and 12 a failure of the program's own.
EMULATE_C = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <VX/vx.h>
#include <VX/vx_khr_nn.h>
#include <VX/vx_khr_import_kernel.h>

#define VX(call) do { vx_status status = (call); \
    if (status) { printf("E %.*s failed: %d\n", (int)strcspn(#call, "("), #call, status); \
                  exit(10); } } while (0)
#define OURS(holds) do { if (!(holds)) { perror(#holds); exit(12); } } while (0)
#define QUERY(name, into) VX(vxQueryMetaFormatAttribute(meta, name, &into, sizeof into))

typedef struct { vx_tensor tensor; vx_enum direction; vx_size rank, sizes[6]; int width; } Port;

static const char *type_name(vx_enum type, int *width) {
    switch (type) {
    case VX_TYPE_UINT8: *width = 1; return "uint8";
    case VX_TYPE_INT8: *width = 1; return "int8";
    case VX_TYPE_BOOL8: *width = 1; return "bool";
    case VX_TYPE_UINT16: *width = 2; return "uint16";
    case VX_TYPE_INT16: *width = 2; return "int16";
    case VX_TYPE_FLOAT16: *width = 2; return "float16";
    case VX_TYPE_UINT32: *width = 4; return "uint32";
    case VX_TYPE_INT32: *width = 4; return "int32";
    case VX_TYPE_FLOAT32: *width = 4; return "float32";
    case VX_TYPE_INT64: *width = 8; return "int64";
    }
    printf("a port has the unknown type %#x\n", type);
    exit(12);
}

static Port open_port(vx_context context, vx_parameter parameter, FILE *described) {
    Port port = {0};
    vx_meta_format meta;
    vx_tensor_create_params_t made = {0};
    vx_uint32 sizes[6];
    float scale = 0;
    int zero_point = 0;
    VX(vxQueryParameter(parameter, VX_PARAMETER_DIRECTION, &port.direction, sizeof(vx_enum)));
    VX(vxQueryParameter(parameter, VX_PARAMETER_META_FORMAT, &meta, sizeof meta));
    QUERY(VX_TENSOR_NUMBER_OF_DIMS, port.rank);
    QUERY(VX_TENSOR_DIMS, port.sizes);
    QUERY(VX_TENSOR_DATA_TYPE, made.data_format);
    QUERY(VX_TENSOR_QUANT_FORMAT, made.quant_format);
    if (made.quant_format == VX_QUANT_DYNAMIC_FIXED_POINT) {
        QUERY(VX_TENSOR_FIXED_POINT_POSITION, made.quant_data.dfp.fixed_point_pos);
        scale = __builtin_powif(2, -made.quant_data.dfp.fixed_point_pos);
    } else if (made.quant_format != VX_QUANT_NONE) {
        QUERY(VX_TENSOR_SCALE, scale);
        QUERY(VX_TENSOR_ZERO_POINT, zero_point);
        made.quant_data.affine.scale = scale;
        made.quant_data.affine.zeroPoint = zero_point;
    }
    for (vx_size axis = 0; axis < port.rank; axis++) sizes[axis] = port.sizes[axis];
    made.num_of_dims = port.rank;
    made.sizes = sizes;
    port.tensor = vxCreateTensor2(context, &made, sizeof made);
    VX(vxGetStatus((vx_reference)port.tensor));
    fprintf(described, "{\"type\": \"%s\", ", type_name(made.data_format, &port.width));
    if (scale) fprintf(described, "\"scale\": %.9g, \"zero_point\": %d, ", scale, zero_point);
    fprintf(described, "\"shape\": [");
    for (int axis = port.rank; axis--;) fprintf(described, axis ? "%u, " : "%u", sizes[axis]);
    fprintf(described, "]}\n");
    return port;
}

static void copy(Port port, int index) {
    vx_size start[6] = {0}, strides[6], bytes = port.width;
    char name[32];
    int is_input = port.direction == VX_INPUT;
    for (vx_size axis = 0; axis < port.rank; axis++) {
        strides[axis] = bytes;
        bytes *= port.sizes[axis];
    }
    sprintf(name, "port-%d.bin", index);
    FILE *file = fopen(name, is_input ? "rb" : "wb");
    void *data = calloc(bytes, 1);
    OURS(file && data);
    if (is_input) OURS(fread(data, 1, bytes, file) == bytes);
    VX(vxCopyTensorPatch(port.tensor, port.rank, start, port.sizes, strides, data,
                         is_input ? VX_WRITE_ONLY : VX_READ_ONLY, VX_MEMORY_TYPE_HOST));
    if (!is_input) OURS(fwrite(data, 1, bytes, file) == bytes);
    OURS(!fclose(file));
}

int main(int count, char **arguments) {
    vx_uint32 ports;
    setvbuf(stdout, NULL, _IOLBF, 0);
    vx_context context = vxCreateContext();
    VX(vxGetStatus((vx_reference)context));
    vx_graph graph = vxCreateGraph(context);
    vx_kernel kernel = vxImportKernelFromURL(context, "vx_vivante_file", arguments[1]);
    VX(vxGetStatus((vx_reference)kernel));
    vx_node node = vxCreateGenericNode(graph, kernel);
    VX(vxQueryKernel(kernel, VX_KERNEL_PARAMETERS, &ports, sizeof ports));
    Port port[ports];
    FILE *described = fopen("ports.json", "w");
    OURS(described);
    for (vx_uint32 i = 0; i < ports; i++) {
        port[i] = open_port(context, vxGetKernelParameterByIndex(kernel, i), described);
        VX(vxSetParameterByIndex(node, i, (vx_reference)port[i].tensor));
    }
    OURS(!fclose(described));
    if (!strcmp(arguments[2], "run")) {
        VX(vxVerifyGraph(graph));
        for (vx_uint32 i = 0; i < ports; i++) if (port[i].direction == VX_INPUT) copy(port[i], i);
        VX(vxProcessGraph(graph));
        for (vx_uint32 i = 0; i < ports; i++) if (port[i].direction != VX_INPUT) copy(port[i], i);
    }
    _Exit(0);
}
"""


def plain_folder() -> str:
    """Acuity puts its folders unquoted into shell commands, `rm -rf` among them."""
    folder = os.getcwd()
    if re.search(r"[^\w./+-]", folder):
        raise OSError(f"Acuity can't work in {folder}, whose path has a space or a sign in it")
    return folder


def set_up_sdk() -> None:
    """Acuity would unpack it into its own package, which cells share and an image can't change."""
    sdk = os.path.join(plain_folder(), LIBRARIES)
    package: Any = importlib.util.find_spec("acuitylib")
    with tarfile.open(os.path.join(os.path.dirname(package.origin), "vsi_sdk.tar.gz")) as archive:
        archive.extractall(members=(each for each in archive if LIBRARIES in each.name))
    tools = os.path.join(sys.base_prefix, "bin")
    prefix = os.path.join(tools, "x86_64-conda-linux-gnu-")  # conda-forge's, beside this Python.
    # Acuity's program only describes the graph, so all that counts is how soon it is compiled.
    flags = [f"-I{sdk}/include/{each}" for each in ("", "CL", "VX", "ovxlib", "jpeg")]
    flags += ["-w", "-pipe", "-D__linux__", "-DLINUX"]
    header = f"{sdk}/include/ovxlib/vsi_nn_pub.h"
    os.environ.update(
        PATH=os.pathsep.join([tools, os.environ["PATH"]]),
        CROSS_COMPILE=prefix if os.path.exists(prefix + "gcc") else "",
        VIVANTE_SDK_DIR=sdk,
        MAKEFLAGS="-s CFLAGS=" + "\\ ".join([*flags, "-I.", "-include", header]),
        EXTRALFLAGS="-Wl,--allow-shlib-undefined",
        # Given a size for the chip's memory, the emulator doesn't clear all 4 GiB at each start.
        VSIMULATOR_CONTIGUOUS_SIZE=str(1 << 32),
        # TensorFlow would use oneDNN on some processors only, and it refuses some layers.
        TF_ENABLE_ONEDNN_OPTS="0",
    )
    compiler = [os.environ["CROSS_COMPILE"] + "gcc", *flags]
    subprocess.run([*compiler, header], check=True)
    link = [f"-L{sdk}/lib", "-lOpenVX", f"-Wl,--disable-new-dtags,-rpath,{sdk}/lib"]
    command = [*compiler, "-xc", "-", "-o", f"{sdk}/emulate", *link, os.environ["EXTRALFLAGS"]]
    subprocess.run(command, input=EMULATE_C.encode(), check=True)


def export(job: "Job", network: Any, folder: str) -> None:
    """Acuity writes the graph as a C program, whose run makes the file."""
    from acuitylib.interface.exporter import OvxlibExporter

    in_shell = os.system

    def system(command: Any) -> int:
        """A shell would hide that program's crash, and read the inputs' names as commands."""
        words = command.split()
        return job.exec(words) << 8 if words[0].endswith("/gen_nbg") else in_shell(command)

    with job.outside_stage():
        # Acuity's "licence" is a file that names the NPU to build for.
        licence = os.path.join(plain_folder(), "npu.txt")
        with open(licence, "w") as file:
            file.write(job.options["npu"])
    sdk = os.environ["VIVANTE_SDK_DIR"].replace(LIBRARIES, "vsi_sdk")
    # Without the debug level, the estimate of the cycles leaves out the layers on the shaders.
    estimating = {"NN_EXT_SHOW_PERF": "1", "VIV_VX_DEBUG_LEVEL": "1"}
    # The variables that Acuity sets must not reach the emulator, which would then compute nothing.
    with mock.patch.dict(os.environ, estimating), mock.patch("os.system", system):
        exporter = OvxlibExporter(network)
        exporter.export(folder + "/model", pack_nbg_only=True, viv_sdk=sdk, licence=licence)


def emulate(job: "Job", path: str, action: str) -> List[Dict[str, Any]]:
    """Returns the file's inputs and then its outputs, as the runtime sees them."""
    os.environ["VSIMULATOR_CONFIG"] = job.options["npu"]
    status = job.exec([os.path.join(os.environ["VIVANTE_SDK_DIR"], "emulate"), path, action])
    if status == 12:
        job.fail("the program that calls the emulator has failed")
    if status:
        job.refuse("the runtime refuses the compiled file")
    with open("ports.json") as file:
        return [json.loads(line) for line in file]
