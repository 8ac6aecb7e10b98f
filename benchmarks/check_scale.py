"""The time and memory of `check` on 1,200 and on 12,000 nodes, without the compiler's own time.

    python benchmarks/check_scale.py

Each figure is from a new process, from reading the file to the printed answer, with no cache.
Time is the CPU time of that process and all its children, which a busy machine changes little.
Memory is the peak of the largest of them. Workers are started before the clock is, as their
fixed cost would flatter the ratio.
"""

import io
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
from rich.console import Console

from opmatrix.graphs.storage.files import load_sample, save_sample
from opmatrix.reports.model.check import print_diagnosis
from opmatrix.searches.check.search import check

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.patterns import CRASH, Recorder, case_of, network, open_fake

SIZES = (1_200, 12_000)
# Where faults are planted in a network of n nodes.
SCENARIOS = {
    "no fault": lambda n: [],
    "one crash": lambda n: [n * 2 // 3],
    "a crash every 300 nodes": lambda n: range(157, n, 300),
}


def cpu_seconds() -> float:
    """Of this process and all below it, living or not."""
    me = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (me, *me.children(recursive=True)))


def measure(path: Path) -> None:
    with open_fake(targets=("dry",)) as evaluator:
        check(evaluator, case_of(network(10)))
        evaluator.reference(network(10))
        start, recorder, rounds = cpu_seconds(), Recorder(evaluator), 0
        # The clock ticks in hundredths of a second, so a quick answer is timed several times.
        while (end := cpu_seconds()) - start < 1:
            diagnosis = check(recorder, case_of(load_sample(path)))
            print_diagnosis(Console(file=io.StringIO()), diagnosis)
            rounds += 1
    everyone = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    megabytes = max(resource.getrusage(who).ru_maxrss for who in everyone) / 1024
    compiler = sum(result.details.get("seconds", 0) for _, result, _ in recorder.tried)
    places = sum(len(finding.culprits) for finding in diagnosis.findings)
    seconds, evaluations = (end - start - compiler) / rounds, len(recorder.tried) // rounds
    print(json.dumps([seconds, megabytes, evaluations, places]))


def main() -> None:
    print(f"{'':24}{'nodes':>7}{'seconds':>9}{'MB':>7}{'evaluations':>13}")
    for scenario, where in SCENARIOS.items():
        figures = []
        for nodes in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "model.onnx"
                save_sample(network(nodes, dict.fromkeys(where(nodes), CRASH)), path)
                answer = subprocess.check_output([sys.executable, __file__, path])
            seconds, megabytes, evaluations, places = json.loads(answer)
            if places != len(where(nodes)):
                sys.exit(f"{scenario}: found {places} of {len(where(nodes))} places")
            figures.append((seconds, megabytes))
            print(
                f"{scenario:24}{nodes:7}{seconds:9.2f}{megabytes:7.0f}{evaluations:13}", flush=True
            )
        time, memory = (large / small for small, large in zip(*figures, strict=True))
        print(f"{'':24}{'ratio':>7}{time:9.1f}{memory:7.1f}")


if __name__ == "__main__":
    measure(Path(sys.argv[1])) if sys.argv[1:] else main()
