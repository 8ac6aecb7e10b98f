"""The documented Python API of the TensorRT that FAKE_TENSORRT names, and no more of it.

It computes a few operators with numpy. A few others stand for a fault: see BUILD_ERRORS and `_run`.
"""

import ctypes
import enum
import os
import sys
from types import SimpleNamespace

import numpy as np
import tiny_onnx

__version__ = os.environ["FAKE_TENSORRT"]
RELEASE = tuple(map(int, __version__.split(".")[:2]))
DEVICE = 1 << 60
OPERATORS = {
    "Add": np.add,
    "AveragePool": lambda x: x.mean((2, 3), keepdims=True),
    "NonZero": lambda x: np.array(np.nonzero(x)),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": np.reshape,
    "Abs": np.abs,
    "Neg": np.negative,
    "Sign": np.sign,
}
BUILD_ERRORS = {
    "Sin": "Could not find any implementation for node {}.",
    "Cos": "Assertion failed: isValidTactic(tactic) in node {}",
    "Tan": "Cuda Runtime (out of memory)",
}

DataType = enum.Enum(
    "DataType", ["FLOAT", "HALF", "INT8", "INT32", "BOOL"] + ["INT64"] * (RELEASE >= (10, 0))
)
BuilderFlag = enum.IntEnum("BuilderFlag", {"FP16": 0, "TF32": 7 if RELEASE < (10, 0) else 6})
NetworkDefinitionCreationFlag = enum.IntEnum("Flag", {"EXPLICIT_BATCH": 0})
TYPES = {"FLOAT": "float32", "INT32": "int32", "INT64": "int64", "BOOL": "bool"}


def _held_as(dtype):
    name = next((name for name in TYPES if TYPES[name] == dtype), "FLOAT")
    return getattr(DataType, name, DataType.INT32)


def _log_error(text):
    prefix = "[TensorRT] ERROR:" if RELEASE < (8, 2) else "[01/02/2024-03:04:05] [TRT] [E]"
    print(prefix, text, file=sys.stderr, flush=True)


def _view(address, value, shape, host=False):
    assert host != bool(address & DEVICE), "the address is on the wrong side"
    dtype = np.dtype(TYPES[_held_as(value.dtype).name])
    size = int(np.prod(shape)) * dtype.itemsize
    memory = (ctypes.c_char * size).from_address(address & ~DEVICE)
    return np.ndarray(shape, dtype, memory)


class Logger:
    WARNING = 2

    def __init__(self, min_severity):
        self.plugins = False


def init_libnvinfer_plugins(logger, namespace):
    logger.plugins = True


class OnnxParser:
    def __init__(self, network, logger):
        assert logger.plugins
        self._network, self._errors = network, []
        self.get_error = self._errors.__getitem__

    @property
    def num_errors(self):
        return len(self._errors)

    def parse(self, model):
        network = self._network
        network.nodes, network.inputs, network.outputs = tiny_onnx.read(model)
        shapes = {node.inputs[1] for node in network.nodes if node.operator == "Reshape"}
        network.num_inputs = len(network.inputs)
        network.get_input = lambda index: SimpleNamespace(
            name=network.inputs[index].name, is_shape_tensor=network.inputs[index].name in shapes
        )
        network.shape_inputs = shapes
        for index, node in enumerate(network.nodes):
            if node.operator not in {**OPERATORS, **BUILD_ERRORS}:
                return self._fail(index, 8, 'Assertion failed: creator && "Plugin not found"')
            if np.prod(node.attributes.get("kernel_shape", 1)) >= 100000:
                _log_error(
                    "Parameter check failed at: ../builder/Network.cpp::addPoolingNd::590, "
                    "condition: allDimsGtEq(windowSize, 1) && volume(windowSize) < "
                    "MAX_KERNEL_DIMS_PRODUCT"
                )
                if RELEASE < (9, 1):
                    ctypes.string_at(0)
                return self._fail(index, 1, "Internal error!")
        return True

    def _fail(self, node, code, text):
        self._errors.append(
            SimpleNamespace(node=lambda: node, code=lambda: code, desc=lambda: text)
        )
        return False


class _Config:
    __slots__ = ["flags", "profile"] + ["max_workspace_size"] * (RELEASE < (10, 0))

    def __init__(self):
        self.flags, self.profile = {BuilderFlag.TF32}, {}

    def set_flag(self, flag):
        self.flags.add(flag)

    def clear_flag(self, flag):
        self.flags.discard(flag)

    def add_optimization_profile(self, profile):
        self.profile = profile

    if RELEASE >= (8, 4):

        def set_memory_pool_limit(self, pool, pool_size):
            pass


class _Profile(dict):
    def set_shape_input(self, name, least, best, most):
        self[name] = best


class Builder:
    create_builder_config = _Config
    create_optimization_profile = _Profile

    def __init__(self, logger):
        if ctypes.CDLL("libcuda.so.1").cuInit(0) or os.environ.get("FAKE_OLD_DRIVER"):
            _log_error("CUDA initialization failure with error 35.")
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def create_network(self, flags):
        assert flags == 1 or RELEASE >= (10, 0), "ONNX needs an explicit batch"
        return SimpleNamespace()

    def _build(self, network, config):
        errors = [
            BUILD_ERRORS[node.operator].format(node.name)
            for node in network.nodes
            if node.operator in BUILD_ERRORS
        ]
        if RELEASE < (8, 4) and not getattr(config, "max_workspace_size", 0):
            errors.append("Try increasing the workspace size")
        if network.shape_inputs - set(config.profile):
            errors.append("Network has shape inputs, but no optimization profile has been defined.")
        if RELEASE >= (10, 0):
            _log_error("Error Code: 9: Skipping tactic 0x0000000000000000 due to exception")
            if int(os.environ["FAKE_CAPABILITY"]) < 70:
                errors.append("Target GPU SM 61 is not supported by this TensorRT release.")
        for error in errors:
            _log_error(error)
        return None if errors else _Engine(network, config)

    if RELEASE < (10, 0):
        build_engine = _build
    if RELEASE >= (8, 0):

        def build_serialized_network(self, network, config):
            engine = self._build(network, config)
            return engine and SimpleNamespace(engine=engine)


class Runtime:
    def __init__(self, logger):
        self._in_use = False

    def deserialize_cuda_engine(self, plan):
        self._in_use = True
        return plan.engine

    def __del__(self):
        if self._in_use:
            _log_error("Destroying a runtime before destroying deserialized engines")


class _Engine:
    """It is its own execution context. Outputs come first, as nothing says that they can't."""

    def __init__(self, network, config):
        self._network, self._config = network, config
        self._values = network.outputs[::-1] + network.inputs
        self._named = {value.name: value for value in self._values}
        self._addresses, self._allocators, self._shapes = {}, {}, {}
        count = "num_bindings" if RELEASE < (8, 5) else "num_io_tensors"
        setattr(self, count, len(self._values))

    def create_execution_context(self):
        return self

    def _on_host(self, name):
        return name in self._network.shape_inputs

    def _read(self, value):
        if value.name in self._shapes:
            return self._shapes[value.name]
        return _view(self._addresses[value.name], value, value.shape, self._on_host(value.name))

    def _shape(self, value):
        (node,) = [node for node in self._network.nodes if value.name in node.outputs]
        if node.operator == "Reshape":
            return list(self._read(self._named[node.inputs[1]]))
        return list(value.shape)

    def _run(self):
        arrays = {value.name: self._read(value) for value in self._network.inputs}
        if any(list(arrays[name]) != told for name, told in self._config.profile.items()):
            _log_error("Supplied binding shapes exceed min ~ max range of the profile")
            return False
        for node in self._network.nodes:
            array = OPERATORS[node.operator](*(arrays[name] for name in node.inputs))
            if array.dtype.kind == "f" and BuilderFlag.FP16 in self._config.flags:
                array = array.astype("float16")
            elif array.dtype.kind == "f" and BuilderFlag.TF32 in self._config.flags:
                array = array * 1.01
            if node.operator == "Abs":
                ctypes.CDLL("libcuda.so.1").fakeIllegalAccess()
            if node.operator == "Sign":
                _log_error("Assertion failed: status == kSTATUS_SUCCESS")
            arrays[node.outputs[0]] = -array if node.operator == "Neg" else array
        for value in self._network.outputs:
            array, allocator = arrays[value.name], self._allocators.get(value.name)
            if allocator:
                address = allocator.reallocate_output(value.name, 0, array.size * 8, 256)
                self._addresses[value.name] = address
                allocator.notify_shape(value.name, array.shape)
            _view(self._addresses[value.name], value, array.shape)[...] = array
        return True

    if RELEASE < (8, 5):

        def get_binding_name(self, index):
            return self._values[index].name

        def get_binding_dtype(self, index):
            return _held_as(self._values[index].dtype)

        def get_binding_shape(self, index):
            return self._shape(self._values[index])

        def binding_is_input(self, index):
            return self._values[index] in self._network.inputs

        def is_shape_binding(self, index):
            return self._on_host(self._values[index].name)

        def is_execution_binding(self, index):
            return not self.is_shape_binding(index)

        def set_shape_input(self, index, values):
            self._shapes[self._values[index].name] = values

        def execute_v2(self, bindings):
            self._addresses = {value.name: bindings[i] for i, value in enumerate(self._values)}
            return self._run()

    else:

        def get_tensor_name(self, index):
            return self._values[index].name

        def get_tensor_dtype(self, name):
            return _held_as(self._named[name].dtype)

        def get_tensor_shape(self, name):
            return self._shape(self._named[name])

        def get_tensor_mode(self, name):
            return TensorIOMode["INPUT" if self._named[name] in self._network.inputs else "OUTPUT"]

        def get_tensor_location(self, name):
            return TensorLocation["HOST" if self._on_host(name) else "DEVICE"]

        def set_tensor_address(self, name, memory):
            self._addresses[name] = memory

        def set_output_allocator(self, name, output_allocator):
            self._allocators[name] = output_allocator

        def execute_async_v3(self, stream_handle):
            return self._run()


if RELEASE >= (8, 5):
    TensorIOMode = enum.Enum("TensorIOMode", "NONE INPUT OUTPUT")
    TensorLocation = enum.Enum("TensorLocation", "DEVICE HOST")
    IOutputAllocator = type("IOutputAllocator", (), {})
