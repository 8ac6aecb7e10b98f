"""Keeps some layers in int16, by editing the table that a first quantisation has made."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, List

if TYPE_CHECKING:
    from opmatrix import Job


def keep_precise(job: "Job", network: Any, layers: List[Any], hybrid: Callable[[], Any]) -> None:
    """Only for the layers that the table lists does `hybrid` also widen the weights, and convert
    what comes in and goes out."""
    # Acuity leaves some tensors in floats, and drops the whole list for a layer that reads one.
    listed = [each for each in layers if all(read.quant_param for read in each.get_inputs())]
    if not listed:
        return
    from ruamel.yaml import YAML

    path, yaml = Path("hybrid.quantize"), YAML()
    network.dump_quantize(str(path))
    table = yaml.load(path)
    table["customized_quantize_layers"] = {each.lid: "dynamic_fixed_point-i16" for each in listed}
    yaml.dump(table, path)
    network.load_quantize(str(path))
    hybrid()
    formats = (read.quant_param for each in listed for read in each.get_inputs())
    if not any(each and each.qtype == "i16" for each in formats):
        job.refuse("it has left the layers of int16_tensors in 8 bits")
