"""Counts the distinct faults that a hunt finds in so much CPU time, with our graphs or others.

usage: fuzz.py OUT TOOLCHAIN@VERSION [--seed N] [--minutes M] [--nnsmith FOLDER]

Whichever graphs it gets, the same hunt judges, reduces, confirms and counts. NNSmith's are made
beforehand by `nnsmith_graphs.py`, so only ours pay for being generated.
"""

import argparse
import contextlib
import shutil
import time
from collections import Counter
from functools import partial
from pathlib import Path

import psutil

from opmatrix.catalog.home import builtin_folder
from opmatrix.catalog.settings.flags import ModelSettings
from opmatrix.catalog.settings.model_settings import file_case
from opmatrix.catalog.settings.options import Options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.graphs.generator.drawing import Generator
from opmatrix.records.errors import BadInput
from opmatrix.searches.fuzz.folder import write_memory, write_model
from opmatrix.searches.fuzz.hunt import Hunt
from opmatrix.searches.fuzz.known import KnownFaults
from opmatrix.searches.fuzz.memory import ColumnMemory, HuntMemory
from opmatrix.searches.fuzz.search import SECONDS_FOR_A_GRAPH
from opmatrix.searches.fuzz.supply import GraphToTry, generated
from opmatrix.searches.fuzz.triage import run_on_onnxruntime


class CpuClock:
    """The seconds of this process and of all that it has started, read twice a second."""

    def __init__(self):
        self._read_at = self._seconds = 0

    def __call__(self):
        if time.monotonic() - self._read_at > 0.5:
            self._read_at, seconds = time.monotonic(), 0
            for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    seconds += sum(process.cpu_times()[:4])
            self._seconds = seconds
        return self._seconds


def from_files(folder, run):
    """Those that the reference runs, as all of ours do."""
    paths = iter(sorted(folder.glob("*.onnx")))

    def supply(memory):
        if not (path := next(paths, None)):
            raise SystemExit(f"{folder} has too few graphs for this much time")
        with contextlib.suppress(BadInput):
            sample = file_case(path, ModelSettings()).load()
            return GraphToTry(sample) if run(sample) is not None else None

    return supply


def baseline_before_the_hunts(folder):
    """A fault that our own hunts added would cost us no reducing, and so favour our graphs."""
    cases = builtin_folder("cases")
    hunted = set(Path(__file__).with_name("hunted_families.txt").read_text().split())
    for path in shutil.copytree(cases / "baseline", folder, dirs_exist_ok=True).rglob("*.txt"):
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(each for each in lines if each.partition(".")[0] not in hunted))
    return folder


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("toolchain")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--nnsmith", type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    options = Options(toolchains=(args.toolchain,), no_cache=True, timeout=SECONDS_FOR_A_GRAPH)
    memory, clock = ColumnMemory(), CpuClock()
    with Evaluator(options, print) as evaluator:
        (column,) = evaluator.columns()
        run = partial(run_on_onnxruntime, evaluator)
        generator = Generator(evaluator.toolchains[column.toolchain].versions[column.version].opset)
        Hunt(
            evaluator,
            column,
            memory,
            KnownFaults([baseline_before_the_hunts(args.out / "baseline")], column),
            from_files(args.nnsmith, run)
            if args.nnsmith
            else generated(generator, run, f"{args.seed} 1/1"),
            partial(write_model, args.out),
            lambda: None,
            lambda: clock() >= 60 * args.minutes,
        ).run()
        memory.seconds = clock()
    write_memory(args.out, HuntMemory(seed=args.seed, columns={column.id: memory}))
    keys = [key for key, fault in memory.faults.items() if fault.standing != "unconfirmed"]
    refusals = [key for key in keys if key.startswith("unsupported")]
    keys = [key for key in keys if key not in refusals]
    kinds = Counter(key.partition(":")[0] for key in keys)
    statuses = {str(status): count for status, count in memory.statuses.items()}
    small = [r for r in memory.finds if r.status in ("crash", "error") and r.nodes <= 6]
    print(f"{args.out}: {memory.graphs} graphs in {memory.seconds:.0f} CPU s: {statuses}")
    print(f"  {len(keys)} distinct faults {dict(kinds)}, besides {len(refusals)} refusals")
    print(f"  {len(memory.rules)} rules")
    print(f"  {memory.count('new')} new, of which {len(small)} crashes or errors of up to 6 nodes")


if __name__ == "__main__":
    main()
