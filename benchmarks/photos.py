"""The CPU time of `check --no-locate` in int8 on many photos, beside the vendor's own calls.

The vendor's script gets the photos as ready tensors and judges nothing, so it is the floor. Each
model is an ImageNet classifier. The first 32 photos calibrate, and the next 200 are judged.
"""

import argparse
import ctypes
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from opmatrix.catalog.settings.options import Options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.executors.workers import GUEST_ENVIRONMENT
from opmatrix.graphs.inputs.input_files import find_sources
from opmatrix.graphs.storage.files import load_sample
from opmatrix.records.case import ImageRules

VERSION, TARGET, CALIBRATING = "2.3.2", "rk3588", 32
RULES = ImageRules((123.7, 116.3, 103.5), (58.4, 57.1, 57.4), resize="crop")
PR_SET_CHILD_SUBREAPER = 36
DIRECT = f"""
import glob, sys
import numpy as np
sys.path.insert(0, sys.argv[2])
import driver_startup
driver_startup.import_toolkit()
from rknn.api import RKNN
rknn = RKNN()
rknn.config(target_platform={TARGET!r})
assert rknn.load_onnx(sys.argv[1]) == rknn.build(dataset="dataset.txt") == 0
assert rknn.export_rknn("model.rknn") == rknn.init_runtime() == 0
for path in glob.glob("judged-*.npy"):
    assert rknn.inference([np.load(path)], data_format=["nchw"])
"""


def timed(command, **options):
    """Its output, and the CPU and wall seconds of all its processes."""

    def cpu_seconds():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    cpu, began = cpu_seconds(), time.monotonic()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    wall = time.monotonic() - began
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return done, cpu_seconds() - cpu, wall


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of 232 photos or more")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--task", help="as for check")
    args = parser.parse_args()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # So that no orphan's time is left out.
    with Evaluator(Options()) as evaluator:
        python = evaluator.interpreter(evaluator.column("rknn", VERSION, TARGET, "int8"))
        driver_folder = evaluator.toolchains["rknn"].folder
    photos = [source.paths[0].resolve() for source in find_sources(args.photos)]
    photos = random.Random(0).sample(photos, CALIBRATING + args.count)
    for model in map(Path.resolve, args.models):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for kind, some in (
                ("calibrating", photos[:CALIBRATING]),
                ("judged", photos[CALIBRATING:]),
            ):
                (listing := folder / f"{kind}.txt").write_text("\n".join(map(str, some)))
                sets = load_sample(model, inputs=listing, images=RULES).given_sets
                for number in range(len(sets)):
                    np.save(folder / f"{kind}-{number}.npy", *sets.load(number).values())
            names = [f"calibrating-{number}.npy" for number in range(CALIBRATING)]
            (folder / "dataset.txt").write_text("\n".join(names))
            direct, floor, floor_wall = timed(
                [python, "-c", DIRECT, model, driver_folder],
                cwd=folder,
                env=os.environ | GUEST_ENVIRONMENT,
            )
            assert direct.returncode == 0, direct.stderr
            command = [sys.executable, "-m", "opmatrix", "check", model, "--no-locate", "--json"]
            command += ["-t", f"rknn@{VERSION}", "--target", TARGET, "--precision", "int8"]
            command += ["--inputs", "judged.txt", "--calibration", "calibrating.txt", "--no-cache"]
            command += [f"--{n}={','.join(map(str, getattr(RULES, n)))}" for n in ("mean", "std")]
            command += ["--resize", RULES.resize, *["--task", args.task] * bool(args.task)]
            checked, cpu, wall = timed(command, cwd=folder)
        (result,) = json.loads(checked.stdout)["results"]
        print(
            f"{model.name}: {result['status']}; the vendor {floor:.1f} s of CPU in "
            f"{floor_wall:.1f} s; check {cpu:.1f} s in {wall:.1f} s; ratio {cpu / floor:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
