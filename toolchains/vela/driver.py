"""Drives Arm's Vela on the int8 TFLite model that `driver_convert.py` has made."""

import csv
import glob
import importlib.metadata
import os
import shutil
import sys
from typing import Any, Dict, List


def warm_up() -> Dict[str, str]:
    import ethosu.vela.vela  # noqa: F401

    return {name: importlib.metadata.version(name) for name in ("ethos-u-vela", "numpy")}


def build(job: Any, loaded: None) -> None:
    from ethosu.vela import vela
    from ethosu.vela.errors import CliOptionError, ConfigOptionError

    flags = ["--accelerator-config", job.options.get("accelerator", job.target)]
    flags += ["--output-dir", "out", "--verbose-performance"]
    if "config" in job.options:  # Vela goes by the suffix.
        flags += ["--config", os.path.abspath(shutil.copy(job.options["config"], "own.ini"))]
    for key, value in job.vendor_options.items():
        flag = "--" + key.replace("_", "-")
        flags += [flag] * value if isinstance(value, bool) else [f"{flag}={value}"]
    print("vela", *flags, job.converted, flush=True)
    try:
        status = vela.main([*flags, job.converted])
    except (CliOptionError, ConfigOptionError) as error:
        job.reject_options(error.data)
    except SystemExit as stop:
        if stop.code == 2:  # As argparse ends.
            job.reject_options(f"this Vela doesn't take {' '.join(flags)}")
        raise
    sys.stdout.flush()
    if status:
        job.refuse(f"vela returned {status}")
    with job.outside_stage():
        (compiled,) = glob.glob("out/*_vela.tflite")
        job.artifact(compiled)
        layers = [[row["Name"], row["Op Cycles"]] for row in table("out/*per-layer.csv")]
        job.note(on_cpu=left_to_cpu(compiled), layers=layers, summary=table("out/*_summary_*.csv"))


def table(pattern: str) -> List[Dict[str, str]]:
    for path in glob.glob(pattern):
        with open(path, newline="") as file:
            # Before 5.0, each subgraph has a line of headings.
            return [row for row in csv.DictReader(file) if list(row) != list(row.values())]
    return []


def left_to_cpu(path: str) -> List[List[str]]:
    """Each operator of the compiled model that is not the NPU's, with its first output's name."""
    from ethosu.vela.tflite.BuiltinOperator import BuiltinOperator
    from ethosu.vela.tflite.Model import Model

    with open(path, "rb") as file:
        model = Model.GetRootAsModel(file.read(), 0)
    names = {code: name for name, code in vars(BuiltinOperator).items() if name.isupper()}
    graph, found = model.Subgraphs(0), []
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        kind = model.OperatorCodes(operator.OpcodeIndex())
        if kind.CustomCode() != b"ethos-u":
            code = max(kind.BuiltinCode(), kind.DeprecatedBuiltinCode())
            output = graph.Tensors(operator.Outputs(0)).Name().decode()
            found.append([names.get(code, f"OPERATOR_{code}"), output])
    return found
