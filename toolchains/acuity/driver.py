"""Drives Acuity: import, quantise, export a network binary, then VeriSilicon's emulator."""

import importlib.metadata
import json
import math
import os
import re
import threading
from functools import partial
from typing import TYPE_CHECKING, Any, Dict, List
from unittest import mock

import driver_ports
import driver_precise
import driver_sdk
import numpy as np

if TYPE_CHECKING:
    from opmatrix import Job

EMULATED = True
NETWORK_BINARY = "export/network_binary.nb"


def warm_up() -> Dict[str, str]:
    driver_sdk.set_up_sdk()
    # Acuity would start a server for the sake of one lock, and no process may outlast a cell.
    with mock.patch("multiprocessing.Manager", return_value=threading):
        for part in ("importer", "quantization", "exporter"):
            importlib.import_module("acuitylib.interface." + part)
        importlib.import_module("acuitylib.app.exporter.ovxlib_case.export_ovxlib")
    return {name: importlib.metadata.version(name) for name in ("acuitylite", "onnx", "numpy")}


def load(job: "Job") -> Any:
    import onnx
    from acuitylib.interface.importer import OnnxLoader

    with job.outside_stage():
        model = onnx.load(job.model, load_external_data=False)
        if any(map(holds_code, [model.graph, *model.functions])):
            job.unavailable("an attribute's text has signs that Acuity would compile and run as C")
        del model
        # Its node for pixels gives the channels first.
        path = job.with_channels_first(job.model) if has_channels_last(job) else job.model
    return OnnxLoader(path).load()


def holds_code(graph: Any) -> bool:
    """Acuity pastes some texts, such as an Einsum's equation, unquoted into its C program."""
    return any(
        not re.fullmatch(rb"[\w ,.>-]*", b"".join([each.s, *each.strings]))
        or any(map(holds_code, [each.g, *each.graphs]))
        for node in graph.node
        for each in node.attribute
    )


def has_channels_last(job: "Job") -> bool:
    return bool(job.pixels) and job.pixels["layout"] == "NHWC"


def letters(name: str) -> str:
    """What is left of a tensor's name in the name of Acuity's layer."""
    return re.sub(r"[^a-zA-Z0-9]", "", name)


def input_names(job: "Job", network: Any) -> List[str]:
    """The model's name for each input layer. Acuity keeps their order, but drops unused ones."""
    left = iter(job.inputs)
    wanted = [letters(layer.name) for layer in network.get_input_layers()]
    found = [next((name for name in left if letters(name) == each), "") for each in wanted]
    return found if all(found) else job.fail("can't tell which input is which in Acuity's graph")


def quantize(job: "Job", network: Any) -> None:
    from acuitylib.interface.quantization import Quantization

    with job.outside_stage():
        names = input_names(job, network)
        count = sum(1 for _ in job.each_calibration_sample())

    def samples() -> Any:
        for sample in job.each_calibration_sample():
            arrays = [sample[name] for name in names]
            yield [arrays[0].transpose(0, 3, 1, 2)] if has_channels_last(job) else arrays

    options: Dict[str, Any] = dict(
        job.vendor_options, input_generator_func=samples, iterations=count
    )
    precise = set(map(letters, options.pop("int16_tensors", ())))
    quantization = Quantization(network)
    quantization.quantize(**options)
    layers = [each for each in network.get_layers().values() if letters(each.name) in precise]
    hybrid = partial(quantization.quantize, hybrid=True, rebuild=False, **options)
    driver_precise.keep_precise(job, network, layers, hybrid)


def take_pixels(job: "Job", network: Any) -> None:
    """Acuity's "input meta" puts a node before the input that takes pixels."""
    batch, height, width, channels = job.as_pixels(*job.inputs.values()).shape
    if channels not in (1, 3):
        job.unavailable(f"Acuity takes pixels of 1 or 3 channels, and not of {channels}")
    node = {
        "add_preproc_node": True,
        "preproc_type": "IMAGE_RGB" if channels == 3 else "IMAGE_GRAY",
        "preproc_image_size": [width, height],
        "preproc_crop": {"enable_preproc_crop": False, "crop_rect": [0, 0, width, height]},
        "preproc_perm": [0, 1, 2, 3],
    }
    preprocess = {
        "mean": job.pixels["mean"],
        "scale": [1 / each for each in job.pixels["std"]],
        "reverse_channel": False,
        "preproc_node_params": node,
    }
    port = {"lid": network.get_input_layers()[0].lid, "category": "image", "layout": "nchw"}
    port.update(shape=[batch, channels, height, width], preprocess=preprocess)
    database = {"path": "unused.txt", "type": "TEXT", "ports": [port]}
    with open("input_meta.yml", "w") as file:
        json.dump({"input_meta": {"databases": [database]}}, file)
    network.load_input_meta("input_meta.yml")


def build(job: "Job", network: Any) -> Dict[str, Any]:
    if job.precision == "int8" and not job.is_quantized:
        quantize(job, network)
    if job.pixels:
        take_pixels(job, network)
    with job.outside_stage():
        inputs = input_names(job, network)
    driver_sdk.export(job, network, os.path.dirname(NETWORK_BINARY))
    job.artifact(NETWORK_BINARY)
    with job.stage("run"):
        ports = driver_sdk.emulate(job, NETWORK_BINARY, "describe")
    with job.outside_stage(), open("export/nbg_meta.json") as file:
        meta, integers = json.load(file), integer_tensors(job)
    listed = [*meta["Inputs"].values(), *meta["Outputs"].values()]
    for port, name, entry in zip(ports, inputs + job.output_names, listed):
        port.update(name=name, layout=None)
        if math.prod(port["shape"]) == math.prod(entry["shape"]):
            port["shape"] = entry["shape"]
        if job.is_quantized and name in integers and "scale" in port:
            if integers[name] != port["type"]:
                job.unavailable(f"a tensor of {integers[name]} has become one of {port['type']}")
            del port["scale"], port["zero_point"]  # The model's own values are the stored ones.
    if job.pixels:
        is_gray = job.as_pixels(job.inputs[inputs[0]]).shape[3] == 1
        ports[0]["layout"] = "NCHW" if is_gray else "NHWC"
    if job.options.get("only_compiles"):
        job.compiled([(port["shape"], None) for port in ports[len(inputs) :]])
    return {"inputs": ports[: len(inputs)], "outputs": ports[len(inputs) :], "integers": integers}


def integer_tensors(job: "Job") -> Dict[str, str]:
    """The type of each of the model's inputs and outputs that holds integers."""
    import onnx

    graph = onnx.load(job.model, load_external_data=False).graph
    types = {
        each.name: onnx.TensorProto.DataType.Name(each.type.tensor_type.elem_type).lower()
        for each in (*graph.input, *graph.output)
    }
    return {name: kind for name, kind in types.items() if "int" in kind}


def save(job: "Job", ports: Dict[str, Any]) -> str:
    return NETWORK_BINARY


def describe(job: "Job", ports: Dict[str, Any]) -> Dict[str, Any]:
    note = f"The file runs only on the NPU {job.options['npu']}."
    return {"inputs": ports["inputs"], "outputs": ports["outputs"], "notes": [note]}


def execute(job: "Job", ports: Dict[str, Any], inputs: Dict[str, Any]) -> List[Any]:
    for index, port in enumerate(ports["inputs"]):
        array = job.as_pixels(inputs[port["name"]]) if job.pixels else inputs[port["name"]]
        if array.size != math.prod(port["shape"]):
            job.refuse(f"the file takes the shape {port['shape']} for {list(array.shape)}")
        with job.outside_stage():
            driver_ports.as_stored(array, port).tofile(f"port-{index}.bin")
    driver_sdk.emulate(job, NETWORK_BINARY, "run")
    with job.outside_stage():
        return [
            driver_ports.as_real(
                np.fromfile(f"port-{index}.bin", port["type"]), port, ports["integers"]
            )
            for index, port in enumerate(ports["outputs"], len(ports["inputs"]))
        ]
