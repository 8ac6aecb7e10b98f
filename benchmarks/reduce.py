"""`reduce` beside Polygraphy's `debug reduce`, on a faulty edge at seeded places in a network.

    python benchmarks/reduce.py [--places 20] [--polygraphy PATH]

Polygraphy needs onnx, onnxruntime and onnx-graphsurgeon in its environment. Both tools ask the same
fake compiler, and only its crash counts as a failure.
"""

import argparse
import os
import random
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

from opmatrix.engine.evaluator import Evaluator
from opmatrix.graphs.storage.files import load_sample
from opmatrix.records.case import Cell, Sample
from opmatrix.records.result import Status
from opmatrix.searches.reduce.search import count_nodes, reduce

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.patterns import CRASH, case_of, network, open_fake

NODES = 150
# Polygraphy's check is a command. This one asks us through two pipes, which saves starting Python.
CHECK = "echo > asked; read status < answered; exit $status"


def ours(evaluator: Evaluator, sample: Sample) -> tuple[int, int, int]:
    """Nodes left, evaluations that cut nodes, and all evaluations."""
    steps: list[str] = []
    reduction = reduce(evaluator, case_of(sample), evaluator.columns()[0], progress=steps.append)
    cutting = sum("shrinking nodes" in step for step in steps)
    return count_nodes(reduction.sample), cutting, reduction.evaluations


def theirs(evaluator: Evaluator, sample: Sample, polygraphy: Path) -> tuple[int, int]:
    """Nodes left, and calls of the check."""
    with tempfile.TemporaryDirectory() as name:
        folder, calls = Path(name), 0
        (folder / "model.onnx").write_bytes(sample.model)
        (folder / "check.sh").write_text(CHECK)
        for pipe in ("asked", "answered"):
            os.mkfifo(folder / pipe)
        command = [polygraphy, "debug", "reduce", "model.onnx", "-o", "small.onnx", "--mode=bisect"]
        with (
            (folder / "asked").open("r+b", buffering=0) as asked,
            subprocess.Popen(
                [*command, "--check", "sh", "check.sh"],
                cwd=folder,
                env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            ) as process,
        ):
            while process.poll() is None:
                if select.select([asked], [], [], 0.1)[0] and asked.read(1):
                    calls += 1
                    case = case_of(load_sample(folder / "polygraphy_debug.onnx"))
                    result = evaluator.evaluate(Cell(case, evaluator.columns()[0]))
                    (folder / "answered").write_text(f"{result.status is Status.CRASH:d}\n")
        if process.returncode:
            sys.exit(f"polygraphy ended with status {process.returncode}")
        return len(onnx.load(folder / "small.onnx").graph.node), calls


def spread(values: tuple[int, ...]) -> str:
    return f"{min(values)} to {max(values)}, median {statistics.median(values):g}"


def summarize(tool: str, sizes: tuple[int, ...], calls: tuple[int, ...]) -> None:
    reached = f"{sizes.count(len(CRASH))} of {len(sizes)}"
    print(f"{tool}: minimum in {reached}; nodes left {spread(sizes)}; evaluations {spread(calls)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--places", type=int, default=20)
    parser.add_argument(
        "--polygraphy", type=Path, default=shutil.which("polygraphy"), help="default: on PATH"
    )
    args = parser.parse_args()

    rows = []
    print("place  opmatrix: nodes, cuts, evaluations  polygraphy: nodes, evaluations")
    with open_fake() as evaluator:
        for place in sorted(random.Random(0).sample(range(NODES), args.places)):
            sample = network(NODES, {place: CRASH})
            peer = theirs(evaluator, sample, args.polygraphy.absolute()) if args.polygraphy else ()
            rows.append((*ours(evaluator, sample), *peer))
            print(f"{place:5}", *(f"{figure:12}" for figure in rows[-1]), flush=True)

    sizes, cuts, evaluations, *peer_figures = zip(*rows, strict=True)
    summarize("opmatrix", sizes, evaluations)
    print(f"  of those, to cut nodes: {spread(cuts)}")
    if peer_figures:
        summarize("polygraphy", *peer_figures)
    else:
        print("polygraphy: not run; put it on PATH or give --polygraphy")


if __name__ == "__main__":
    main()
