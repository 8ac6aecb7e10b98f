"""A board behind a real sshd, with a runner that misbehaves on demand."""

import json
import os
import subprocess
import sys
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import onnx
import pytest

from opmatrix.catalog.settings.devices import Device
from opmatrix.devices.access import DeviceAccess
from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.storage.files import save_sample
from support.unruly import results_in, wait_for

FAKES = Path(__file__).parents[1] / "fakes"
BOARDED = ("--toolchain-dir", FAKES / "boarded", "-t", "boarded")
ON_BOARD = (*BOARDED, "--device", "lab")


def write_chain(path, *operators):
    g = Graph(13)
    x = g.input(1, 6)
    for operator in operators:
        x = g[operator](x)
    save_sample(finish(g, x), path)


def describe(folder, address, **more):
    """Writes the settings of a device named `lab`."""
    for name in ("state", "board's scratch"):
        (folder / name).mkdir(exist_ok=True)
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    variables = f'{{ BOARD_STATE = "{folder}/state", PATH = "{path}" }}'
    settings = {"address": address, "folder": f"{folder}/board's scratch", **more}
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    (folder / "opmatrix.toml").write_text(
        "\n".join(["[device.lab]", *lines, f"environment = {variables}"])
    )


def left_on_board(folder):
    return list((folder / "board's scratch").iterdir())


@pytest.fixture
def on_board(opmatrix, sshd, tmp_path):
    describe(tmp_path, sshd.address, wait=2)
    return lambda *words: opmatrix(*words, *ON_BOARD, env=sshd.env)


def test_each_misbehaviour_of_a_board_costs_one_cell(on_board, tmp_path):
    expected = {
        "Tanh": ("pass", "compare"),
        "Softplus": ("mismatch", "compare"),
        "Sin": ("crash", "run"),
        "Tan": ("timeout", "run"),
        "Atan": ("error", "run"),
        "Abs": ("harness-error", None),
        "Ceil": ("pass", "compare"),
        "Cos": ("harness-error", None),
        "Sinh": ("pass", "compare"),
        "Relu": ("pass", "compare"),
    }
    for operator in expected:
        write_chain(tmp_path / f"m/{operator}.onnx", operator)
    on_board("run", "m", "-n", 1, "--timeout", 4, "--out", "out")
    results = results_in(tmp_path / "out")
    assert {name: (each["status"], each["stage"]) for name, each in results.items()} == expected
    assert results["Sin"]["signal"] == "SIGSEGV"
    assert "the connection to lab keeps breaking" in results["Cos"]["message"]
    assert results["Atan"]["message"] == "the runtime has no kernel for this layer"
    right = results["Tanh"]
    assert (right["device"], right["depth"], right["costs"]["milliseconds"]) == (
        "lab",
        "executed",
        2,
    )
    assert (right["ran_on"]["runtime"], right["ran_on"]["driver"]) == ("7.0", "0.9")
    assert os.uname().machine in right["ran_on"]["board"]
    wait_for(lambda: not left_on_board(tmp_path), "the scratch folder is removed")


def test_workers_take_turns_and_each_connects_once(on_board, sshd, tmp_path):
    for number in range(12):
        write_chain(tmp_path / f"m/$(touch hit) `{number}`; x.onnx", *["Tanh"] * (number + 1))
    assert on_board("run", "m", "-n", 2, "--out", "out").returncode == 0
    assert (tmp_path / "state/turns").read_text() == "()" * 12
    assert sshd.logins <= 2
    assert not list(tmp_path.rglob("hit"))


def test_a_server_that_ends_loses_no_result_and_blames_no_vendor(on_board, sshd, tmp_path):
    for name, operator in zip("abcd", ["Tanh", "Floor", "Relu", "Neg"], strict=True):
        write_chain(tmp_path / f"m/{name}.onnx", operator)

    def pull_the_plug():
        wait_for((tmp_path / "state/Floor").exists, "the second cell runs")
        sshd.stop()

    (plug := threading.Thread(target=pull_the_plug)).start()
    done = on_board("run", "m", "-n", 1, "--out", "out")
    plug.join()
    results = results_in(tmp_path / "out")
    assert [results[name]["status"] for name in "abcd"] == ["pass", *["harness-error"] * 3]
    assert "lab was lost, and has not come back" in results["b"]["message"]
    assert done.returncode == 3


def test_the_reset_command_brings_the_board_back(on_board, sshd, tmp_path):
    describe(tmp_path, sshd.address, reset="touch was-reset")
    write_chain(tmp_path / "m/a.onnx", "Floor")

    def power_cycle():
        wait_for((tmp_path / "state/Floor").exists, "the cell runs")
        sshd.stop()
        wait_for((tmp_path / "was-reset").exists, "the reset is called")
        sshd.start()

    (switch := threading.Thread(target=power_cycle)).start()
    done = on_board("run", "m", "--out", "out")
    switch.join()
    assert (done.returncode, results_in(tmp_path / "out")["a"]["status"]) == (0, "pass")
    wait_for(lambda: not left_on_board(tmp_path), "both scratch folders are removed")


def test_a_model_that_takes_the_board_down_twice_is_recorded_and_the_run_goes_on(
    on_board, sshd, tmp_path
):
    describe(tmp_path, sshd.address, reset="touch was-reset")
    write_chain(tmp_path / "m/a.onnx", "Floor")
    write_chain(tmp_path / "m/b.onnx", "Tanh")

    def go_down_twice():
        for _ in range(2):
            wait_for((tmp_path / "state/Floor").exists, "the cell runs")
            sshd.stop()
            wait_for((tmp_path / "was-reset").exists, "the reset is called")
            for name in ("state/Floor", "was-reset"):
                (tmp_path / name).unlink()
            sshd.start()

    (board := threading.Thread(target=go_down_twice)).start()
    done = on_board("run", "m", "-n", 1, "--out", "out")
    board.join()
    results = results_in(tmp_path / "out")
    assert (results["a"]["signature"], results["b"]["status"]) == (
        "crash:run:the device went down",
        "pass",
    )
    assert done.returncode == 1


def test_ctrl_c_leaves_nothing_on_the_board(sshd, tmp_path):
    describe(tmp_path, sshd.address)
    write_chain(tmp_path / "model.onnx", "Floor")
    command = [sys.executable, "-m", "opmatrix", "check", "model.onnx", *ON_BOARD]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | sshd.env) as check:
        wait_for((tmp_path / "state/Floor").exists, "the cell runs")
        check.terminate()
    assert check.returncode == 130
    wait_for(lambda: not left_on_board(tmp_path), "the runner has ended, and its folder is gone")


def test_a_host_whose_key_is_not_known_is_never_used(on_board, sshd, tmp_path):
    sshd.known_hosts.write_text("")
    write_chain(tmp_path / "model.onnx", "Tanh")
    done = on_board("check", "model.onnx")
    assert (done.returncode, sshd.logins) == (3, 0)
    assert "Host key verification failed" in done.stdout


def test_the_node_that_only_the_board_gets_wrong_is_found_reduced_and_packed(
    on_board, sshd, tmp_path
):
    operators = ["Neg", "Tanh"] * 50
    operators[62] = "Softplus"
    write_chain(tmp_path / "model.onnx", *operators)
    checked = on_board("check", "model.onnx")
    assert checked.returncode == 1
    assert "First wrong output: Softplus_62" in checked.stdout
    assert "Only the device is wrong: on the host simulator" in checked.stdout
    assert "--device lab" in checked.stdout.partition("Next:")[2]

    assert on_board("reduce", "model.onnx", "-o", "small.onnx").returncode == 0
    assert [node.op_type for node in onnx.load(tmp_path / "small.onnx").graph.node] == ["Softplus"]

    packed = on_board("bundle", "small.onnx", "-o", "report.zip")
    assert "Reproduced from the unpacked zip" in packed.stdout, packed.stdout + packed.stderr
    with zipfile.ZipFile(tmp_path / "report.zip") as bundle:
        assert not any(b"127.0.0.1" in bundle.read(name) for name in bundle.namelist())
        assert json.loads(bundle.read("bundle.json"))["result"]["device"] == "board"


def test_a_device_has_baselines_of_its_own_and_its_command_repeats_a_cell(opmatrix, tmp_path):
    write_chain(tmp_path / "m/a.onnx", "Softplus")
    run = ("run", "m", *BOARDED, "--baseline", "known")
    assert opmatrix(*run, "--out", "host").returncode == 0
    assert opmatrix(*run, "--device", "local", "--out", "board").returncode == 1
    assert opmatrix("diff", "host", "board").returncode == 1
    command = results_in(tmp_path / "board")["a"]["command"]
    again = subprocess.run(
        f"{sys.executable} -m {command} --out again", shell=True, cwd=tmp_path, capture_output=True
    )
    assert (again.returncode, results_in(tmp_path / "again")["a"]["device"]) == (1, "local")
    opmatrix("baseline", "update", "board", "--baseline", "known")
    assert [path.name for path in (tmp_path / "known").rglob("*.txt")] == ["chip-fp32.on_local.txt"]
    assert opmatrix(*run, "--device", "local", "--out", "later").returncode == 0


def test_the_doctor_says_what_a_device_lacks(opmatrix):
    done = opmatrix("toolchains", "doctor", *BOARDED, "--device", "local", env={"BOARD_LACKS": 1})
    assert done.returncode == 3
    assert "on local: it has no libchip.so" in done.stdout


@pytest.mark.parametrize(
    "name", ["lab", "ssh://-oProxyCommand=x", "ssh://a:99999", "ssh://a b", "adb://", "user@host"]
)
def test_a_name_that_is_no_device_is_refused(opmatrix, name):
    done = opmatrix("run", *BOARDED, f"--device={name}")
    assert done.returncode == 2
    assert "ssh://[USER@]HOST[:PORT]" in done.stderr


def test_adb_with_an_old_daemon(opmatrix, tmp_path):
    describe(tmp_path, "adb://serial-1")
    for operator in ("Tanh", "Sin"):
        write_chain(tmp_path / f"m/{operator}.onnx", operator)
    path = {"PATH": f"{FAKES / 'adb'}:{os.environ['PATH']}"}
    opmatrix("run", "m", *ON_BOARD, "--out", "out", env=path)
    assert {name: each["status"] for name, each in results_in(tmp_path / "out").items()} == {
        "Tanh": "pass",
        "Sin": "crash",
    }
    assert not left_on_board(tmp_path)


def test_adb_connects_to_a_board_on_the_network_and_again_once_it_is_forgotten(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", f"{FAKES / 'adb'}:{os.environ['PATH']}")
    monkeypatch.setenv("ADB_CONNECTED", str(connected := tmp_path / "connected"))
    device = Device("adb://board.test:5555", folder=str(tmp_path), wait=2)
    with closing(DeviceAccess("lab", device, print)) as access:
        first = access.use(lambda connection: connection)
        connected.unlink()
        assert access.use(lambda each: each.start_cell({"a": b"1"}) or each) is not first
