"""The board's runtime. Each of these operators goes wrong in its own way:

Softplus  is computed as Relu         Sin   crashes         Tan   hangs
Sinh      is slow only when it is timed
Atan      is refused                  Abs   is a slip of the runner's own
Cos       ends the connection         Ceil  does so once    Floor hangs once, and says so
"""

import array
import json
import math
import os
import signal
import sys
import time
from pathlib import Path

STATE = Path(os.environ.get("BOARD_STATE", "."))


def end_connection():
    """Ends the shell that started `timeout`, which started this runner."""
    shell = int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1])
    os.kill(shell, signal.SIGKILL)
    sys.exit(1)


def misbehave(operator):
    if operator == "Sin":
        os.kill(os.getpid(), signal.SIGSEGV)
    if operator == "Tan":
        time.sleep(600)
    if operator == "Atan":
        print("the runtime has no kernel for this layer")
        sys.exit(10)
    if operator == "Abs":
        raise KeyError("ours")
    if operator == "Cos":
        end_connection()
    if operator in ("Ceil", "Floor") and not (STATE / operator).exists():
        (STATE / operator).touch()
        time.sleep(600 * (operator == "Floor"))
        end_connection()


def run():
    model, tensors = json.loads(Path("artifact.steps").read_text()), {}
    for number, name in enumerate(model["inputs"]):
        tensors[name] = array.array("f", Path(f"input-{number}.bin").read_bytes())
    Path("running").touch()
    functions = {"Neg": lambda x: -x, **dict.fromkeys(["Relu", "Softplus"], lambda x: max(x, 0))}
    for operator, source, result in model["steps"]:
        misbehave(operator)
        function = functions.get(operator) or getattr(math, operator.lower())
        tensors[result] = array.array("f", map(function, tensors[source]))
    for number, name in enumerate(model["outputs"]):
        Path(f"output-{number}.txt").write_text(Path("input-0.txt").read_text())
        Path(f"output-{number}.bin").write_bytes(tensors[name].tobytes())
    Path("milliseconds.txt").write_text("9\n2\n1\n")
    time.sleep(600 * (model["steps"][0][0] == "Sinh"))


if sys.argv[1] == "check":
    print("runtime: 7.0\ndriver: 0.9")
    if "BOARD_LACKS" in os.environ:
        print("it has no libchip.so")
        sys.exit(11)
elif "BOARD_STATE" in os.environ:
    with (STATE / "turns").open("a", buffering=1) as turns:
        turns.write("(")
        turns.flush()
        run()
        time.sleep(0.05)
        turns.write(")")
else:
    run()
