"""Drives nncase: import, quantise, compile for the KPU, then Canaan's simulator."""

import glob
import importlib.metadata
import importlib.util
import os
import re
import sys
from typing import TYPE_CHECKING, Any, Dict, List

import driver_precise
import numpy as np

if TYPE_CHECKING:
    from opmatrix import Job

EMULATED = True


def warm_up() -> Dict[str, str]:
    dotnet = os.path.join(sys.base_prefix, "lib", "dotnet")
    if os.path.isdir(dotnet):  # conda-forge's, beside this Python.
        os.environ["DOTNET_ROOT"] = dotnet
    # The user's locale must not decide how numbers are read, nor a debugger's pipes be left behind.
    os.environ.update(DOTNET_SYSTEM_GLOBALIZATION_INVARIANT="1", DOTNET_EnableDiagnostics="0")
    native = importlib.util.find_spec("_nncase")
    if native and native.origin:  # The simulator is a program beside it.
        os.environ["PATH"] = os.pathsep.join([os.path.dirname(native.origin), os.environ["PATH"]])
    return {name: importlib.metadata.version(name) for name in ("nncase", "nncase-kpu", "numpy")}


def load(job: "Job") -> Any:
    """Only nncase's dump tells what stays on the CPU, and dumping has crashes of its own. So a
    child compiles with it. If that fails, this process tries again without it, and that counts."""
    if job.pixels and job.pixels["layout"] == "NHWC":  # Its preprocessing ends in NCHW.
        with job.outside_stage():
            if not importlib.util.find_spec("onnx"):
                job.needs("onnx")
            job.model = job.with_channels_first(job.model)
    tensors = job.vendor_options.get("int16_tensors")
    if tensors:
        # The scheme is written only with the dump of every pass.
        exports = {"export_quant_scheme": True, "export_weight_range_by_channel": True}
        compiles_in_child(job, "passes", **exports)
        if not os.path.exists("dump/QuantScheme.json"):
            job.unavailable("int16_tensors needs the scheme of a plain build, and that wrote none")
        driver_precise.keep_precise("dump/QuantScheme.json", "scheme.json", tensors)
    return None if compiles_in_child(job, "stages") else imported(job, dump="")


def compiles_in_child(job: "Job", dump: str, **settings: Any) -> bool:
    with job.stage("compile"):
        child = os.fork()  # .NET has not started yet.
        if not child:
            try:
                log = os.open(os.devnull, os.O_WRONLY)
                os.dup2(log, 1)
                os.dup2(log, 2)
                compile_model(job, imported(job, dump), **settings)
                os._exit(0)
            finally:
                os._exit(1)
        return not os.waitpid(child, 0)[1]


def imported(job: "Job", dump: str) -> Any:
    import nncase

    if dump == "stages":
        # `dump_ir` would write the graph around every pass, which costs as much as a compilation.
        # This flag writes it only after each stage, and needs the folder's whole path.
        flags = nncase._nncase.DumpFlags
        flags.PassIR = flags.Compile
    options = nncase.CompileOptions()
    options.target, options.input_file = job.target, job.model
    options.dump_dir, options.dump_ir, options.dump_asm = os.path.abspath("dump"), bool(dump), False
    if job.pixels:
        take_pixels(job, options)
    compiler = nncase.Compiler(options)
    with open(job.model, "rb") as file:
        compiler.import_onnx(file.read(), nncase.ImportOptions())
    return compiler


def take_pixels(job: "Job", options: Any) -> None:
    options.preprocess, options.input_type, options.input_range = True, "uint8", [0, 255]
    options.input_layout, options.input_shape = "NHWC", list(as_fed(job, job.inputs)[0].shape)
    options.mean, options.std = list(job.pixels["mean"]), list(job.pixels["std"])


def as_fed(job: "Job", inputs: Dict[str, Any]) -> List[Any]:
    if job.pixels:
        return [job.as_pixels(array) for array in inputs.values()]
    return [np.array(array, order="C") for array in inputs.values()]


def compile_model(job: "Job", compiler: Any, **settings: Any) -> None:
    import nncase

    samples = [as_fed(job, sample) for sample in job.each_calibration_sample()]
    options = nncase.PTQTensorOptions()
    vars(options).update(job.vendor_options, samples_count=len(samples), **settings)
    if vars(options).pop("int16_tensors", None) and not options.export_quant_scheme:
        options.quant_scheme = "scheme.json"
    options.set_tensor_data([list(of_one_input) for of_one_input in zip(*samples)])
    compiler.use_ptq(options)
    compiler.compile()
    with open("model.kmodel", "wb") as file:
        file.write(compiler.gencode_tobytes())


def build(job: "Job", compiler: Any) -> bytes:
    if compiler:
        compile_model(job, compiler)
        job.unavailable("it compiles, but not with the dump that tells what is on the CPU")
    with job.outside_stage():
        job.artifact("model.kmodel")
        job.note(on_cpu=calls_in_main())
        return restore(job, "model.kmodel")


def calls_in_main() -> List[List[str]]:
    """The operator and the result's type of each call that is left in the last graph's `main`.
    What the KPU runs has become a function of its own by then."""
    (last,) = glob.glob("dump/*_TargetDependentBeforeCodeGen/main.il")
    with open(last) as file:
        calls = re.findall(r"^  %\d+ = ([A-Z]\w*)\((?:(\w+)Op\.(\w+))?.*// (.*)", file.read(), re.M)
    return [
        [kind if family in ("Unary", "Binary", "Compare") else operator + kind, result]
        for operator, family, kind, result in calls
    ]


def restore(job: "Job", path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def save(job: "Job", kmodel: bytes) -> str:
    return "model.kmodel"


def describe(job: "Job", kmodel: bytes) -> Dict[str, Any]:
    """A kmodel keeps no names: its tensors go by their places."""
    import _nncase as nncase

    simulator = nncase.Simulator()
    simulator.load_model(kmodel)
    fed, layout = zip(job.inputs, as_fed(job, job.inputs)), "NHWC" if job.pixels else None
    outputs = map(simulator.get_output_desc, range(simulator.outputs_size))
    return {
        "inputs": [
            {"name": name, "shape": array.shape, "type": array.dtype.name, "layout": layout}
            for name, array in fed
        ],
        "outputs": [
            {"name": name, "shape": None, "type": np.dtype(each.dtype).name, "layout": None}
            for name, each in zip(job.output_names, outputs)
        ],
    }


def execute(job: "Job", kmodel: bytes, inputs: Dict[str, Any]) -> Any:
    import _nncase as nncase  # The simulator alone, which needs no .NET.

    simulator = nncase.Simulator()
    simulator.load_model(kmodel)
    fed = as_fed(job, inputs)  # The tensors don't keep their arrays alive.
    for index, array in enumerate(fed):
        simulator.set_input_tensor(index, nncase.RuntimeTensor.from_numpy(array))
    simulator.run()
    return [simulator.get_output_tensor(i).to_numpy().copy() for i in range(simulator.outputs_size)]
