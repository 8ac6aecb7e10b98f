"""A toolchain that has each kind of fault on demand."""

import zipfile

import numpy as np
import onnx

from opmatrix.records.case import Case, Sample

MANIFEST = """
title = "Acme"
default_target = "chip"
targets.chip.precisions = ["fp32", "int8"]

[versions]
"0" = {}
"1" = { python = "host" }
"2" = { python = "host" }
"3" = { python = "host", environment = { ACME_FIXED = "1" } }
"""

# Stands for the vendor's package. Every model in the tests is Relu, and one operator more.
SDK = """
import ctypes, getpass, os, time

def convert(path):
    with open(path, "rb") as file:
        model = file.read()
    has = lambda name: name.encode() in model and "ACME_FIXED" not in os.environ
    print("acme", getpass.getuser(), os.path.abspath(path), os.path.expanduser("~/x/acme.cfg"))
    print("token", os.environ.get("ACME_TOKEN"), flush=True)
    if has("Sin"):
        ctypes.string_at(0)
    if has("Cos"):
        raise ValueError("no room at 0x%x for 'it' \\"in\\" ``` %s" % (id(model), path))
    if has("Exp"):
        os.write(2, b"\\x1b[31mE: register 12 overflows its field\\x1b[0m\\n")
    if has("Abs"):
        os._exit(0)
    if has("Erf"):
        print("on CPU: Erf")
    if has("Tanh"):
        time.sleep(600)
    if has("Sigmoid"):
        hoard = b"x" * (400 << 20)
    return None if has("Atan") else has

def infer(has, x):
    y = x.clip(0)
    y = y + 1 if has("Max") else y[:1] if has("Min") else y.astype("f8") if has("Mean") else y
    return [y, y] if has("Sum") else [y]
"""

DRIVER = """
import driver_sdk

def warm_up():
    return {"acme": "1"}

def build(job, loaded):
    built = driver_sdk.convert(job.model) or job.refuse("convert returned None")
    if job.version == "3":
        job.compiled()
    return built

def execute(job, built, inputs):
    return driver_sdk.infer(built, *inputs.values())
"""

ADAPTER = """
import re
from opmatrix import CpuNode, Reading

def read(seen, model):
    on_cpu = tuple(CpuNode("n", name) for name in re.findall("on CPU: (.*)", seen.log))
    return Reading(refusal="".join(re.findall("E: (.*)", seen.log)), cpu_nodes=on_cpu)

def on_cpu(log, operators):
    return re.findall("on CPU: (.*)", log)
"""


def write_toolchain(parent):
    folder = parent / "acme"
    folder.mkdir()
    files = {"toolchain.toml": MANIFEST, "limits.toml": "", "adapter.py": ADAPTER}
    files |= {"driver.py": DRIVER, "driver_sdk.py": SDK}
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def model_with(operator):
    text = f"g (float[2, 3] x) => (float[2, 3] y) {{ t = Relu(x) y = {operator}(t) }}"
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {text}')


def case_of(model, path=None):
    inputs = {model.graph.input[0].name: np.arange(-2, 4, dtype="f4").reshape(2, 3)}
    return Case.of("net", Sample(model.SerializeToString(), inputs), path)


def unpack(archive):
    with zipfile.ZipFile(archive) as bundle:
        bundle.extractall(archive.with_suffix(""))
    return archive.with_suffix("")
