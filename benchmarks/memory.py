"""The peak memory of opmatrix's own processes together, on large models and on many photos.

The toolchain's processes are left out: they are the forked children of a warm worker.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import psutil
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

FAKE = Path(__file__).parents[1] / "tests" / "fakes" / "patterns"
SIDE = 1620  # Each layer then has 10 MB of weights.


def save_chain(path, layers, with_crash):
    rng, nodes, weights = np.random.default_rng(0), [], []
    for number in range(layers):
        values = rng.standard_normal((SIDE, SIDE), np.float32) / np.float32(SIDE**0.5)
        weights.append(numpy_helper.from_array(values, f"w{number}"))
        steps = ["Sin", "Cos"] if with_crash and number == layers * 2 // 3 else ["Tanh"]
        for operator, more in (("MatMul", [f"w{number}"]), *((each, []) for each in steps)):
            nodes.append(
                helper.make_node(operator, [f"t{len(nodes)}", *more], [f"t{len(nodes) + 1}"])
            )
    ends = [
        helper.make_tensor_value_info(f"t{n}", TensorProto.FLOAT, [1, SIDE])
        for n in (0, len(nodes))
    ]
    graph = helper.make_graph(nodes, "chain", ends[:1], ends[1:], weights)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path
    )


def is_worker(process):
    return "opmatrix_guest" in " ".join(process.cmdline())


def peak_megabytes(folder, *arguments):
    command = [sys.executable, "-m", "opmatrix", *map(str, arguments), "--no-cache"]
    run, peak = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL), 0
    while run.poll() is None:
        with suppress(psutil.Error):
            own = [
                p
                for p in (run, *run.children(recursive=True))
                if p is run or not is_worker(p.parent())
            ]
            peak = max(peak, sum(process.memory_info().rss for process in own))
        time.sleep(0.01)
    assert run.returncode in (0, 1), run.returncode
    return peak / 1e6


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for layers in (10, 100):
            for with_crash, choice in ((False, "onnxruntime@latest"), (True, "patterns@2")):
                save_chain(folder / "m.onnx", layers, with_crash)
                size = (folder / "m.onnx").stat().st_size / 1e6
                peak = peak_megabytes(
                    folder, "check", "m.onnx", "--toolchain-dir", FAKE, "-t", choice
                )
                what = "check finds a crash" if with_crash else "check passes"
                print(
                    f"{size:,.0f} MB, {what}: {peak:,.0f} MB, of {3 * size + 300:,.0f}", flush=True
                )
        text = "g (float[1, 3, 320, 320] x) => (float[1, 3, 320, 320] y) { y = Sigmoid(x) }"
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {text}')
        onnx.save(model, folder / "m.onnx")
        (folder / "photos").mkdir()
        rng = np.random.default_rng(0)
        for count in (20, 200):
            for number in range(count):
                noise = rng.integers(0, 256, (480, 640, 3), np.uint8)
                Image.fromarray(noise).save(folder / "photos" / f"{number}.jpg")
            flags = ("--inputs", "photos", "-t", "onnxruntime@latest")
            print(f"{count} photos: {peak_megabytes(folder, 'check', 'm.onnx', *flags):,.0f} MB")


if __name__ == "__main__":
    main()
