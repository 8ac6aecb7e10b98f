"""`--outputs DIR`: what a toolchain gave on each input, for the user to score."""

import re
from collections import Counter

from opmatrix.executors.cell_files import Answer, Order
from opmatrix.graphs.storage.files import save_arrays
from opmatrix.writing.destination import Destination


def save_outputs(order: Order, answer: Answer, folder: Destination, cell_id: str) -> None:
    sets = order.sample.given_sets
    names = (sets.names if sets else ("inputs",))[: answer.sets_run]
    taken: Counter[str] = Counter()
    with folder.writing() as batch:
        batch.tidy(cell_id)
        for number, name in enumerate(names):
            # A list of inputs may name files anywhere, and even twice.
            parts = (part for part in re.split(r"[/\\]", name) if part.strip("."))
            path = re.sub(r'[<>:"|?*]', "_", "/".join([cell_id, *parts]))
            taken[path] += 1
            outputs = zip(order.output_names, answer.outputs_of(number), strict=False)
            save_arrays(
                {output: array for output, array in outputs if array is not None},
                batch.path(path + (f".{taken[path]}" if taken[path] > 1 else "") + ".npz"),
            )
