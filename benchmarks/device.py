"""What a cell costs more on a device: TVM on its host target, through a real sshd here."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.sshd import SshServer


def results(folder, env, *flags):
    command = [sys.executable, "-m", "opmatrix", "run", "-t", "tvm@latest", "-n", "1", "--json"]
    command += ["--no-cache", "--no-baseline", "--out", folder, *flags]
    done = subprocess.run(command, env=os.environ | env, stdout=subprocess.PIPE)
    return {each["case"]: each for each in json.loads(done.stdout)["results"]}


def main():
    with tempfile.TemporaryDirectory() as folder:
        server = SshServer(Path(folder, "sshd"))
        try:
            here = results(f"{folder}/here", {})
            there = results(f"{folder}/there", server.env, "--device", server.address)
        finally:
            server.stop()
        logins = server.logins
    same = [all(here[n][key] == there[n][key] for key in ("status", "signature")) for n in here]
    more = [there[name]["seconds"] - here[name]["seconds"] for name in here]
    print(f"{sum(same)} of {len(same)} verdicts are the same, over {logins} connection(s)")
    print(f"seconds more: median {statistics.median(more):.3f}, mean {statistics.mean(more):.3f}")


if __name__ == "__main__":
    main()
