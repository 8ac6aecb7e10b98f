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
from typing import Any, Dict, List, NoReturn, Optional

REFUSED, LACKING = 10, 11
MOST_TIMED, MOST_TIMED_SECONDS = 9, 0.5
# The runtime prints these when the board, and not the model, is the trouble.
BOARD_TROUBLES = {
    r"Invalid RKNN model version|incompatible model version": (
        "librknnrt.so is older than the toolkit that built the model; put the toolkit's own on it"
    ),
    r"Mismatch driver version|DEVICE_UNMATCH|INCOMPATILE_": (
        "its NPU driver is too old for librknnrt.so or the model; update its kernel"
    ),
    r"This rknn model is for|TARGET_PLATFORM_UNMATCH": "it has another chip; see --target",
    r"failed to open rknpu?\b|failed to open rknn device|DEVICE_UNAVAILABLE": (
        "the NPU can't be opened; its driver must be loaded, and this user in the group `render`"
    ),
    r"Can not find dynamic library|Please download the librknnrt": (
        "it has no /usr/lib/librknnrt.so"
    ),
    r"undefined symbol: rknn_": "librknnrt.so is older than rknn-toolkit-lite2",
    r"is missing in the container|are missing in the container": (
        "its container lacks the NPU's device, the device tree or librknnrt.so"
    ),
    r"Unsupported run platform|device-tree": "it is no Rockchip board",
}
# `inference` takes no doubles, of which the toolkit has made floats.
FED_AS = {"float64": "float32"}
LOGGED_ERROR = re.compile(r"^E RKNN: (?:\[[\d:.]+\] )?(.+)", re.MULTILINE)
# Of rknn_api.h, those that are the board's trouble.
STATUS_NAMES = {-3: "DEVICE_UNAVAILABLE", -4: "MALLOC_FAIL", -10: "DEVICE_UNMATCH"}
IS_OLDER = "is older than the toolkit"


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


def last_exception(log: str) -> str:
    return "".join(re.findall(r"^\w*(?:Exception|Error): (.+)", log, re.MULTILINE)[-1:])


def finish_if_boards_trouble(log: str) -> None:
    for pattern, trouble in BOARD_TROUBLES.items():
        if re.search(pattern, log):
            finish(LACKING, trouble)
    if re.search(r"MALLOC_FAIL|failed to (allocate|malloc)", log):
        finish(1, "the board is out of memory")


def refuse(call: str, log: str, runtime: str = "") -> NoReturn:
    """`log` is what the call has written."""
    finish_if_boards_trouble(log)
    cause = next(iter(LOGGED_ERROR.findall(log)), last_exception(log))
    failure = f"{call} failed: {cause}" if cause else f"{call} failed"
    # These are the runtime's answers. With any other, lite2 never asked it.
    if "when setting inputs" in log and not re.search(r"Set input(s| shape) failed", log):
        finish(LACKING, f"rknn-toolkit-lite2 can't be fed this input: {cause}")
    if IS_OLDER in runtime:
        finish(LACKING, f"librknnrt.so {IS_OLDER}, and {failure}")
    finish(REFUSED, failure)


def versions_of(lite: Any) -> Dict[str, str]:
    said = lite.get_sdk_version() or ""
    facts = dict(zip(("runtime", "driver"), re.findall(r"(?:API|DRV): *(.+)", said)))
    built_by = re.search(r"toolkit version: (\d+)\.(\d+)\.(\d+)", so_far())
    runtime = re.match(r"(\d+)\.(\d+)\.(\d+)", facts.get("runtime", ""))
    if (
        built_by
        and runtime
        and list(map(int, runtime.groups())) < list(map(int, built_by.groups()))
    ):
        facts["runtime"] += f", which {IS_OLDER}"
    return facts


def raise_on_failed_runs(runtime: Any) -> None:
    """lite2 drops the status of `rknn_run`, and would return whatever is in the buffers."""
    unchecked = runtime.run

    def checked(*arguments: Any) -> None:
        status = unchecked(*arguments)
        if status:
            raise RuntimeError(f"rknn_run returned {STATUS_NAMES.get(status, status)}")

    runtime.run = checked


def started(artifact: str) -> Any:
    from rknnlite.api import RKNNLite

    lite = RKNNLite()
    if lite.load_rknn(artifact) != 0:  # It only reads the file.
        finish(1, "load_rknn can't read the artifact")
    Path("running").touch()
    if lite.init_runtime() != 0:
        log = so_far()
        if lite.rknn_runtime is None:  # It failed before the runtime was given the model.
            finish_if_boards_trouble(log)
            finish(LACKING, f"rknn-toolkit-lite2 can't load the runtime: {last_exception(log)}")
        refuse("init_runtime", log)
    raise_on_failed_runs(lite.rknn_runtime)
    return lite


def run() -> None:
    inputs = read_inputs(json.loads(Path("job.json").read_text())["options"])
    lite = started("artifact.rknn")
    facts = versions_of(lite)
    Path("facts.txt").write_text("".join(f"{key}: {value}\n" for key, value in facts.items()))
    before = len(so_far())

    def checked(outputs: Optional[List[Any]]) -> List[Any]:
        log = so_far()[before:]
        if outputs is None or LOGGED_ERROR.search(log):
            refuse("inference", log, facts.get("runtime", ""))
        return outputs

    outputs = checked(lite.inference(inputs=inputs))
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
        again = lite.inference(inputs=inputs)
        times.append(time.perf_counter() - start)
        checked(again)
    Path("milliseconds.txt").write_text("".join(f"{1000 * each}\n" for each in times))
    lite.release()


if __name__ == "__main__":
    check() if sys.argv[1] == "check" else run()
