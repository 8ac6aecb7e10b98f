"""A version that should have run, and could not be installed, leaves no exit of 0."""

import os
import subprocess
import sys

import pytest

from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.storage.files import save_sample
from opmatrix.history.runs import write_run
from opmatrix.reports.run.digest import digest
from support.fixing import large_pool, on
from support.results import result, run_of
from support.unruly import LOCKED, write_models


@pytest.fixture
def offline(own_home, tmp_path):
    (own_home["OPMATRIX_HOME"] / "environments").unlink()
    write_models(tmp_path / "m", a="healthy")
    return own_home | {"UV_OFFLINE": 1, "UV_NO_INDEX": 1, "UV_CACHE_DIR": tmp_path / "uv"}


@pytest.mark.parametrize(
    "words",
    [
        ["run", "m", "-n", 0],
        ["run", "m", "-n", 0, "--tx", "popen//chdir=remote"],
        ["check", "m/a.onnx"],
        ["fix", "m/a.onnx", "-o", "fixed.onnx"],
        ["reduce", "m/a.onnx", "-o", "small.onnx"],
        ["bundle", "m/a.onnx", "-o", "report.zip"],
        ["limits", "global_avg_pool", "hw=1..2"],
    ],
    ids=lambda words: words[0],
)
def test_simulated_passes_make_up_for_no_failed_install(opmatrix, offline, words):
    done = opmatrix(*words, env=offline)
    assert (done.returncode, "installing " in done.stdout + done.stderr) == (3, True), done


def test_nor_do_they_in_pytest_or_in_what_reads_its_run(opmatrix, offline, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "m/a.onnx", "--opmatrix-out=out"],
        cwd=tmp_path,
        env=os.environ | {name: str(value) for name, value in offline.items()},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, " passed" in done.stdout) == (3, True), done.stdout
    for words in ("report out --out merged", "diff out out", "baseline update out"):
        assert opmatrix(*words.split()).returncode == 3, words


@pytest.mark.parametrize("action", ["doctor", "conform"])
def test_one_version_that_works_vouches_for_no_other(opmatrix, offline, action):
    done = opmatrix("toolchains", action, *on(1), "-t", "onnxruntime@latest", env=offline)
    assert done.returncode == 3, done.stdout


def test_a_fix_that_a_named_version_never_saw_is_no_verdict(opmatrix, offline, tmp_path):
    g = Graph(13)
    save_sample(finish(g, large_pool(g)), tmp_path / "pool.onnx")
    done = opmatrix("fix", "pool.onnx", *on(1), *LOCKED, "-o", "fixed.onnx", env=offline)
    assert (done.returncode, "Nothing new was tried on unruly" in done.stderr) == (3, True)


def test_one_cell_whose_extra_failed_to_install_spoils_the_run():
    run = run_of(result("a"), result("b", "unavailable", setup_failed=True))
    assert (run.exit_status, "set up for b-acme" in digest(run).gaps[0]) == (3, True)
    assert run_of(result("a"), result("b", "unavailable")).exit_status == 0


@pytest.mark.parametrize(
    "new",
    [run_of(result("a"), result("b", "harness-error")), run_of(result("a"), shard_count=2)],
    ids=["harness error", "missing shard"],
)
def test_diff_calls_no_upgrade_safe_with_cells_lost(opmatrix, tmp_path, new):
    write_run(run_of(result("a"), result("b")), tmp_path / "old")
    write_run(new, tmp_path / "new")
    assert opmatrix("diff", "old", "new").returncode == 3
