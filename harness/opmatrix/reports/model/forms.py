"""What `check` says of the form in which a model was built."""

from collections.abc import Iterator, Sequence

from opmatrix.graphs.storage.shapes import spell
from opmatrix.records.result import Result

_OPEN = {"refused": "refuses your file as it is", "cpu": "leaves your file as it is on the CPU"}


def form_lines(results: Sequence[Result]) -> Iterator[str]:
    return iter(dict.fromkeys(line for result in results for line in _lines(result)))


def _lines(result: Result) -> Iterator[str]:
    name = result.toolchain
    if result.is_refused_untried or not result.status.is_verdict:
        return
    if result.calibration == "model":
        yield "The model is already quantised, so it is int8 with its own scales."
    if result.pixels is not None:
        yield (
            f"On {name} it takes uint8 pixels, channels last, with the mean and std built in."
            if result.pixels
            else f"{name} can't build in the mean and std. With --artifacts, a card says how to "
            "make the input."
        )
    if result.sizes:
        sizes = (", ".join(map(spell, size)) for size in result.sizes)
        yield f"On {name} one build was judged at each of these sizes: {'; '.join(sizes)}."
    if result.open_dimensions and result.depth:
        yield (
            f"This is the verdict on a copy with fixed sizes: {name} "
            f"{_OPEN[result.open_dimensions]}, with its open dimensions. `fix` writes that copy."
        )
