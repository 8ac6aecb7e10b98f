"""Runs a .rknn file on a board, by rknn-toolkit-lite2. It has not been tried on a board."""

import ctypes
import itertools
import json
import os
import platform
import re
import sys
import time
from pathlib import Path
from typing import Any, Dict, List, NoReturn

REFUSED, LACKING = 10, 11
MOST_TIMED, MOST_TIMED_SECONDS = 9, 0.5
# The runtime prints these when the board, and not the model, is the trouble.
BOARD_TROUBLES = {
    r"Invalid RKNN model version|incompatible model version": (
        "librknnrt.so is older than the toolkit that built the model; put the toolkit's own on it"
    ),
    r"This rknn model is for|TARGET_PLATFORM_UNMATCH": "it has another chip; see --target",
    r"failed to open rknpu?\b|failed to open rknn device|DEVICE_UNAVAILABLE": (
        "the NPU can't be opened; its driver must be loaded, and this user in the group `render`"
    ),
    r"Can not find dynamic library|Please download the librknnrt": "it has no librknnrt.so",
    r"Unsupported run platform|device-tree": "it is no Rockchip board",
}
# The types that `inference` takes. Any other goes as the type that the toolkit made of it.
FED_AS = {"float64": "float32", "bool": "int8"}


def finish(status: int, message: str) -> NoReturn:
    so_far()  # The message must be the last line.
    print(message, flush=True)
    sys.exit(status)


def check() -> None:
    try:
        import numpy  # noqa: F401
        import rknnlite.api  # noqa: F401
    except ImportError as error:
        finish(LACKING, f"{error}: pip install rknn-toolkit-lite2")
    if platform.machine() not in ("aarch64", "armv7l"):
        finish(LACKING, "it is no Rockchip board")


def read_inputs(options: Dict[str, Any]) -> List[Any]:
    import numpy as np

    inputs = []
    for number in itertools.takewhile(
        lambda n: os.path.exists(f"input-{n}.txt"), itertools.count()
    ):
        dtype, *shape = Path(f"input-{number}.txt").read_text().split()
        array = np.fromfile(f"input-{number}.bin", dtype).reshape([int(size) for size in shape])
        array = array.astype(FED_AS.get(dtype, dtype))
        # With these options the runtime normalizes what it is fed, so that is undone first.
        for key, undo in (("std_values", np.multiply), ("mean_values", np.add)):
            rows = options.get(key) or []
            rows = rows if rows and isinstance(rows[0], list) else [rows]
            if number < len(rows) and rows[number]:
                by_channel = np.array(rows[number], "f4").reshape(-1, *[1] * max(array.ndim - 2, 0))
                array = undo(array, by_channel)
        # The runtime wants rank 4 as NHWC. Some releases crash or raise when they are told "nchw".
        inputs.append(
            np.ascontiguousarray(array.transpose(0, 2, 3, 1) if array.ndim == 4 else array)
        )
    return inputs


def so_far() -> str:
    """All that has been written to the log, which is the file behind standard output."""
    sys.stdout.flush()
    ctypes.CDLL(None).fflush(None)
    return (
        Path("/proc/self/fd/1").read_text(errors="replace")
        if os.path.isfile("/proc/self/fd/1")
        else ""
    )


def refuse(call: str) -> NoReturn:
    log = so_far()
    for pattern, trouble in BOARD_TROUBLES.items():
        if re.search(pattern, log):
            finish(LACKING, trouble)
    if re.search(r"MALLOC_FAIL|failed to (allocate|malloc)", log):
        finish(1, "the board is out of memory")
    if "Catch exception when setting inputs" in log:
        finish(LACKING, "rknn-toolkit-lite2 can't be fed an input of this type or shape")
    causes = re.findall(r"^E RKNN: (?:\[[\d:.]+\] )?(.+)", log, re.MULTILINE)
    causes += re.findall(r"^\w*(?:Exception|Error): (.+)", log, re.MULTILINE)
    finish(REFUSED, f"{call} failed: {causes[0]}" if causes else f"{call} failed")


def write_versions(lite: Any) -> None:
    said = lite.get_sdk_version() or ""
    facts = dict(zip(("runtime", "driver"), re.findall(r"(?:API|DRV): *(.+)", said)))
    built_by = re.search(r"toolkit version: (\d+)\.(\d+)\.(\d+)", so_far())
    runtime = re.match(r"(\d+)\.(\d+)\.(\d+)", facts.get("runtime", ""))
    if (
        built_by
        and runtime
        and list(map(int, runtime.groups())) < list(map(int, built_by.groups()))
    ):
        facts["runtime"] += ", which is older than the toolkit"
    Path("facts.txt").write_text("".join(f"{key}: {value}\n" for key, value in facts.items()))


def run() -> None:
    from rknnlite.api import RKNNLite

    inputs = read_inputs(json.loads(Path("job.json").read_text())["options"])
    lite = RKNNLite()
    if lite.load_rknn("artifact.rknn") != 0:  # It only reads the file.
        finish(1, "load_rknn can't read the artifact")
    Path("running").touch()
    if lite.init_runtime() != 0:
        refuse("init_runtime")
    write_versions(lite)
    outputs = lite.inference(inputs=inputs)
    if outputs is None:
        refuse("inference")
    for number, array in enumerate(outputs):
        Path(f"output-{number}.txt").write_text(
            " ".join([array.dtype.name, *map(str, array.shape)])
        )
        array.tofile(f"output-{number}.bin")
    Path("milliseconds.txt").touch()
    times: List[float] = []
    while os.environ.get("OPMATRIX_TIMED") and len(times) < (
        MOST_TIMED if sum(times) < MOST_TIMED_SECONDS else 3
    ):
        start = time.perf_counter()
        if lite.inference(inputs=inputs) is None:
            refuse("inference")
        times.append(time.perf_counter() - start)
    Path("milliseconds.txt").write_text("".join(f"{1000 * each}\n" for each in times))
    lite.release()


if __name__ == "__main__":
    check() if sys.argv[1] == "check" else run()
