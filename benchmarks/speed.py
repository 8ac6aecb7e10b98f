"""Measures the harness against a process for each cell, and against the bare vendor calls.

usage: speed.py [--cases N] [--sample N] [--model NAME] [--profile] [--cache] [--docker]
                TOOLCHAIN@VERSION...
       speed.py --scale
--model takes a model of the tests' zoo in place of the small cases.
Use a quiet machine. Every way gets the same cases and all the cores.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import psutil

from opmatrix.catalog.cases.finding import find_cases
from opmatrix.catalog.settings.flags import ModelSettings
from opmatrix.catalog.settings.model_settings import file_case
from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.finding import CONVERTER
from opmatrix.engine.evaluator import Evaluator
from opmatrix.executors.capacity import worker_count
from opmatrix.executors.choice import local_python
from opmatrix.executors.workers import GUEST_ENVIRONMENT
from opmatrix.graphs.storage.files import save_sample
from opmatrix.records.case import Cell
from opmatrix.searches.shared.driver_calls import job_settings

HERE = Path(__file__).resolve().parent
BARE = HERE / "bare.py"
CORES = worker_count()
OPMATRIX = [sys.executable, "-m", "opmatrix"]
SMALL_BYTES = 20_000


def timed(commands, folder, env=None):
    """Seconds to run them all, as many at a time as there are cores."""

    def run(command):
        with tempfile.TemporaryDirectory(dir=folder) as work:
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            return subprocess.run(command, cwd=work, env=env, **quiet).returncode

    began = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        statuses = list(pool.map(run, commands))
    return time.perf_counter() - began, statuses


def save_small_cases(count, folder):
    """Spread evenly over the small nightly cases whose opset every toolchain takes."""
    samples = [(case, case.load()) for case in find_cases(suite="nightly") if case.opset <= 19]
    small = [
        (case, sample)
        for case, sample in samples
        if len(sample.model) + sum(each.nbytes for each in sample.inputs.values()) < SMALL_BYTES
    ]
    for index in range(count):
        case, sample = small[index * len(small) // count]
        save_sample(sample, folder / f"{case.name}.onnx")


def save_real_model(name, folder):
    """It must have fixed shapes, as the bare calls take it as it is."""
    sys.path.insert(0, str(HERE.parent / "tests"))
    from support import zoo

    folder.mkdir()
    shutil.copy(zoo.model(name), folder)
    shutil.copy(zoo.inputs_file(name), folder)


def bare_calls(choice):
    """The commands that a model goes through, a converter's first, and their variables."""
    with Evaluator(Options(toolchains=(choice,)), print) as evaluator:
        (column,) = evaluator.columns()
        toolchain = evaluator.toolchains[column.toolchain]
    settings = json.dumps(job_settings(toolchain, column, output_names=[]))
    steps = [(toolchain.converter, CONVERTER)] if toolchain.converter else []
    commands = [
        [local_python(each, version, print), BARE, each.folder / f"{each.driver}.py", settings]
        for each, version in (*steps, (toolchain, column.version))
    ]
    return commands, os.environ | GUEST_ENVIRONMENT | toolchain.manifest.environment


def compare_ways(choice, models, folder, arguments):
    commands, env = bare_calls(choice)

    def bare(batches):
        for mark in [*models.glob("*.done"), *models.glob("*.running")]:
            mark.unlink()
        runs = [timed([[*each, *b] for b in batches if b], folder, env) for each in commands]
        return sum(seconds for seconds, _ in runs), [each for _, ends in runs for each in ends]

    def harness(paths, *flags):
        out = folder / "out"
        command = [*OPMATRIX, "run", *paths, "-t", choice, "--no-baseline", "--out", out, *flags]
        seconds, (status,) = timed([command], folder)
        assert status in (0, 1), f"{command[-len(flags) - 5 :]} exited {status}"
        return seconds, [json.loads(line) for line in (out / "results.jsonl").open()]

    whole, results = harness([models], "--no-cache")
    seconds = [result["seconds"] for result in results]
    print(f"{choice}: {len(results)} cases on {CORES} cores")
    median, mean = statistics.median(seconds), statistics.mean(seconds)
    print(f"  (c) {whole:.1f} s; a cell: median {median:.3f} s, mean {mean:.3f} s")

    paths = [models / f"{result['case']}.onnx" for result in results]
    sample = paths[:: max(len(paths) // (arguments.sample or len(paths)), 1)]
    apart = bare([[path] for path in sample])[0] * len(paths) / len(sample)
    print(f"  (a) {apart:.1f} s, from {len(sample)} cases; a/c {apart / whole:.1f}")

    # nncase also ends the process when it refuses a model.
    safe = [p for p, r in zip(paths, results, strict=True) if not ends_its_process(r)]
    floor, statuses = bare([safe[core::CORES] for core in range(CORES)])
    while any(statuses):  # A case may also crash on what earlier ones left in the process.
        died = [path for path in safe if path.with_suffix(".running").exists()]
        assert died, "a bare process died outside a case"
        print(f"  a bare process died on {[path.stem for path in died]}; again without")
        safe = [path for path in safe if path not in died]
        floor, statuses = bare([safe[core::CORES] for core in range(CORES)])
    worked = {r["case"] for r in results if r["status"] in ("pass", "fallback")}
    unfinished = [p.stem for p in safe if p.stem in worked and not p.with_suffix(".done").exists()]
    assert not unfinished, f"the bare calls failed on {unfinished}, so their time is no floor"
    print(f"  (b) {floor:.1f} s on {len(safe)} cases; c/b {whole / floor:.2f}")

    if arguments.profile:
        profile(choice, safe, lambda: bare([safe]))
    if arguments.cache:
        timeout = ("--timeout", f"{100 + time.time() % 19:.3f}")  # The first run misses the cache.
        first, again = (harness([models], *timeout)[0] for _ in range(2))
        print(f"  first {first:.1f} s, from the cache {again:.2f} s; {first / again:.1f} times")
    if arguments.docker:
        harness(paths[:1], "--executor", "docker")
        contained = harness([models], "--no-cache", "--executor", "docker")[0]
        print(f"  docker {contained:.1f} s; docker/local {contained / whole:.2f}")


def ends_its_process(result):
    is_refusal_of_nncase = (result["toolchain"], result["status"]) == ("nncase", "unsupported")
    return result["status"] in ("crash", "timeout") or is_refusal_of_nncase


def spent():
    """By part, the seconds in the program and in the kernel, and the page faults, so far."""
    parts = defaultdict(lambda: np.zeros(3))
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        times = process.cpu_times()
        faults = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[7:9]
        own = np.array([times.user, times.system, int(faults[0])])
        children = np.array([times.children_user, times.children_system, int(faults[1])])
        if process.pid == os.getpid():
            parts["opmatrix"] += own
            parts["the bare calls"] += children
        elif "runtime_child" in " ".join(process.cmdline()):
            parts["the reference"] += own + children
        else:
            parts["the warm parent"] += own
            parts["the cell's child"] += children
    return parts


def profile(choice, paths, run_bare):
    """Where a cell's CPU time goes in warm workers. The bare calls include their start."""

    def show(run):
        before = spent()
        run()
        for part, total in spent().items():
            program, kernel, faults = (total - before[part]) / len(paths)
            if program + kernel > 0:
                times = f"{1000 * program:.1f} ms, and {1000 * kernel:.1f} ms in the kernel"
                print(f"  {part}: {times}; {faults:.0f} page faults")

    with Evaluator(Options(toolchains=(choice,), no_cache=True)) as evaluator:
        (column,) = evaluator.columns()
        cells = [Cell(file_case(path, ModelSettings()), column) for path in paths]
        evaluator.evaluate(cells[0])
        show(lambda: [evaluator.evaluate(cell) for cell in cells])
    show(run_bare)


def scale(folder):
    seconds = []
    for count in (5_000, 50_000):
        (folder / "many.py").write_text(
            "from opmatrix import family\n"
            f"@family(n=range({count}))\ndef many(g, n):\n    return g.Relu(g.input(2))\n"
        )
        flags = ["--toolchain-dir", HERE / "trivial", "-t", "trivial", "--no-cache"]
        began, peak = time.perf_counter(), 0
        run = psutil.Popen(
            [*OPMATRIX, "run", "many.py", *flags], cwd=folder, stdout=subprocess.PIPE
        )
        while run.poll() is None:
            peak = max(peak, run.memory_info().rss)
            time.sleep(0.05)
        assert run.returncode == 0
        seconds.append(time.perf_counter() - began)
        print(f"{count:,} cells: {seconds[-1]:.1f} s, the controller at most {peak >> 20} MB")
    print(f"ten times the cells take {seconds[1] / seconds[0]:.1f} times as long")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("toolchains", nargs="*")
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--sample", type=int, help="time (a) on only so many cases, and scale it")
    parser.add_argument("--model")
    for flag in ("--profile", "--cache", "--docker", "--scale"):
        parser.add_argument(flag, action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        helps = [timed([[shutil.which("opmatrix"), "--help"]], folder)[0] for _ in range(9)]
        print(f"opmatrix --help: median {statistics.median(helps):.3f} s")
        if arguments.model:
            save_real_model(arguments.model, folder / "models")
        elif arguments.toolchains:
            save_small_cases(arguments.cases, folder / "models")
        for path in folder.glob("models/*.onnx"):
            names = [output.name for output in onnx.load(path).graph.output]
            path.with_suffix(".outputs").write_text(json.dumps(names))
        for choice in arguments.toolchains:
            compare_ways(choice, folder / "models", folder, arguments)
        if arguments.scale:
            scale(folder)


if __name__ == "__main__":
    main()
