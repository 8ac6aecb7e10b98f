"""Installing a version, and sharing a home."""

import os
import shutil
import signal
import subprocess

import pytest

from opmatrix.executors.capacity import worker_count
from support import unruly
from support.unruly import LOCKED, results_in, statuses_in, wait_for, write_models


@pytest.fixture
def empty_home(own_home):
    (own_home["OPMATRIX_HOME"] / "environments").unlink()
    return own_home


def environments(env):
    return [p.name for p in env["OPMATRIX_HOME"].glob("environments/*/*/*") if p.is_dir()]


def test_a_failed_install_says_why_and_leaves_nothing(opmatrix, empty_home, tmp_path):
    folder = shutil.copytree(unruly.FOLDER, tmp_path / "unruly")
    manifest = (folder / "toolchain.toml").read_text()
    (folder / "toolchain.toml").write_text(manifest.replace("../../../toolchains/onnxruntime/", ""))
    (folder / "locks").mkdir()
    (folder / "locks/1.32.0.txt").write_text(
        f"# python: 3.11\nsix==1.16.0 --hash=sha256:{'0' * 64}\n"
    )
    write_models(tmp_path / "m", a="healthy", b="healthy")
    flags = ("--toolchain-dir", folder, "-t", "unruly@1.0", "--out", "out")
    done = opmatrix("run", "m", *flags, env=empty_home)
    assert done.returncode == 3
    assert statuses_in(tmp_path / "out") == {"a": "unavailable", "b": "unavailable"}
    assert "Hash mismatch" in results_in(tmp_path / "out")["a"]["message"]
    assert environments(empty_home) == []


def test_after_a_killed_install_two_runs_share_the_home(empty_home, tmp_path):
    write_models(tmp_path / "m", a="healthy", b="segfault")
    killed = unruly.start("run", "m", *LOCKED, cwd=tmp_path, env=empty_home)
    wait_for(
        lambda: list(empty_home["OPMATRIX_HOME"].glob("**/partial-*/*/pyvenv.cfg")), "uv starts"
    )
    os.killpg(killed.pid, signal.SIGKILL)
    killed.communicate()

    runs = [
        unruly.start("run", "m", *LOCKED, "--out", out, cwd=tmp_path, env=empty_home)
        for out in "xy"
    ]
    outputs = [run.communicate()[0] for run in runs]
    assert [statuses_in(tmp_path / out) for out in "xy"] == [{"a": "pass", "b": "crash"}] * 2
    assert "".join(outputs).count("Installing unruly 1.0") == 1
    (built,) = environments(empty_home)
    assert not built.startswith("partial")
    # It was built under another name, which its scripts must not hold.
    (script,) = empty_home["OPMATRIX_HOME"].glob("environments/*/*/*/bin/numpy-config")
    assert subprocess.run([script, "--version"], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "100000 100000\n", "memory.max": "max\n"},
        {"cpu.max": "max 100000\n", "memory.max": str(1500 << 20)},
        {"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"},
        {"memory/memory.limit_in_bytes": str(300 << 20)},
    ],
)
def test_workers_fit_the_container(files, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert worker_count(tmp_path) > 1
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert worker_count(tmp_path) == 1
