"""`--outputs DIR`: what a toolchain gave on each input, for the user to score."""

import re
from collections import Counter
from pathlib import Path, PurePosixPath

from opmatrix.executors.cell_files import Answer, Order
from opmatrix.graphs.files import save_arrays
from opmatrix.records.errors import BadInput


def save_outputs(order: Order, answer: Answer, folder: Path) -> None:
    sets = order.sample.given_sets
    names = (sets.names if sets else ("inputs",))[: answer.sets_run]
    taken: Counter[Path] = Counter()
    for number, name in enumerate(names):
        # A list of inputs may name files anywhere, and even twice.
        parts = [part for part in PurePosixPath(name.replace("\\", "/")).parts if part.strip("./")]
        path = folder.joinpath(*(re.sub(r'[<>:"|?*]', "_", part) for part in parts))
        taken[path] += 1
        path = path.with_name(path.name + f".{taken[path]}" * (taken[path] > 1) + ".npz")
        outputs = zip(order.output_names, answer.outputs_of(number), strict=False)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            save_arrays({output: array for output, array in outputs if array is not None}, path)
        except OSError as error:
            raise BadInput(f"can't write the outputs to {folder}: {error.strerror}") from None
