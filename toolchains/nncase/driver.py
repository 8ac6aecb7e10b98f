"""Drives nncase: import, quantise, compile for the KPU, then Canaan's simulator."""

import glob
import importlib.metadata
import importlib.util
import os
import re
import sys
from typing import Any, Dict, List

import numpy as np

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
    import nncase

    if not nncase.check_target("k230"):
        raise ImportError("nncase has no target k230; install nncase-kpu of the same version")
    return {name: importlib.metadata.version(name) for name in ("nncase", "nncase-kpu", "numpy")}


def load(job: Any) -> Any:
    import nncase

    options = nncase.CompileOptions()
    options.target, options.dump_dir, options.dump_asm = job.target, "dump", False
    options.input_file = job.model
    options.dump_ir = True  # Nothing else tells what stays on the CPU.
    compiler = nncase.Compiler(options)
    with open(job.model, "rb") as file:
        compiler.import_onnx(file.read(), nncase.ImportOptions())
    return compiler


def as_fed(inputs: Dict[str, Any]) -> List[Any]:
    return [np.array(array, order="C") for array in inputs.values()]


def build(job: Any, compiler: Any) -> bytes:
    import nncase

    samples = [as_fed(sample) for sample in job.each_calibration_sample()]
    options = nncase.PTQTensorOptions()
    vars(options).update(job.vendor_options, samples_count=len(samples))
    options.set_tensor_data([list(of_one_input) for of_one_input in zip(*samples)])
    compiler.use_ptq(options)
    compiler.compile()
    kmodel: bytes = compiler.gencode_tobytes()
    with job.outside_stage():
        with open("model.kmodel", "wb") as file:
            file.write(kmodel)
        job.artifact("model.kmodel")
        job.note(on_cpu=calls_in_main())
    return kmodel


def calls_in_main() -> List[List[str]]:
    """The operator and the result's type of each call that is left in the last graph's `main`.
    What the KPU runs has become a function of its own by then."""
    last = max(glob.glob("dump/**/*main.il", recursive=True), key=os.path.getmtime)
    with open(last) as file:
        calls = re.findall(r"^  %\d+ = ([A-Z]\w*)\((?:(\w+)Op\.(\w+))?.*// (.*)", file.read(), re.M)
    return [
        [kind if family in ("Unary", "Binary", "Compare") else operator + kind, result]
        for operator, family, kind, result in calls
    ]


def restore(job: Any, path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def save(job: Any, kmodel: bytes) -> str:
    return "model.kmodel"


def execute(job: Any, kmodel: bytes, inputs: Dict[str, Any]) -> Any:
    import nncase

    simulator = nncase.Simulator()
    simulator.load_model(kmodel)
    fed = as_fed(inputs)  # The tensors don't keep their arrays alive.
    for index, array in enumerate(fed):
        simulator.set_input_tensor(index, nncase.RuntimeTensor.from_numpy(array))
    simulator.run()
    return [simulator.get_output_tensor(i).to_numpy().copy() for i in range(simulator.outputs_size)]
