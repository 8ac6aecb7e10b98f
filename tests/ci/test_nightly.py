import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from opmatrix.history.runs import read_run, write_run
from support.needs import require
from support.results import result, run_of

ROOT = Path(__file__).parents[2]
SMALL = {
    "NIGHTLY_OPTIONS": "--executor local -k 'global_avg_pool and opset13'",
    "NIGHTLY_TOOLCHAINS": "onnxruntime@latest",
    "NIGHTLY_SHARDS": "2",
}


@pytest.fixture
def nightly(tmp_path):
    def nightly(*args, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("NIGHTLY_")}
        return subprocess.run(
            [sys.executable, ROOT / "ci/nightly.py", *args],
            cwd=tmp_path,
            env=inherited | {"DOCKER_HOST": f"unix://{tmp_path}/absent"} | variables,
            capture_output=True,
            text=True,
        )

    return nightly


@pytest.fixture
def out(tmp_path):
    return tmp_path / "opmatrix-out/nightly"


def test_the_workflow_passes_actionlint():
    require(shutil.which("actionlint"), "actionlint is not on PATH")
    workflow = ROOT / ".github/workflows/nightly.yml"
    done = subprocess.run(["actionlint", workflow], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_only_a_toolchain_that_is_opted_in_gets_its_own_runner(nightly):
    plain = json.loads(nightly("plan", NIGHTLY_OWN_JOBS="", NIGHTLY_SHARDS="").stdout)
    assert [job["runner"] for job in plain] == ["ubuntu-latest"] * 8
    opted = json.loads(nightly("plan", **SMALL, NIGHTLY_OWN_JOBS="tensorrt=gpu").stdout)
    assert opted == [*plain[:2], {"name": "own-tensorrt", "runner": "gpu"}]


@pytest.mark.parametrize(
    ("name", "value"),
    [("NIGHTLY_SHARDS", "0"), ("NIGHTLY_OWN_JOBS", "tensorrt"), ("NIGHTLY_TOOLCHAINS", "'rknn")],
)
def test_a_bad_setting_is_named(nightly, name, value):
    done = nightly("plan", **SMALL | {name: value})
    assert (done.returncode, done.stderr.startswith(f"nightly: {name}: ")) == (2, True)


def test_all_steps_on_one_machine_and_then_with_a_shard_that_fails_to_start(nightly, out):
    done = nightly(**SMALL)
    assert done.returncode == 0, done.stdout + done.stderr
    first, second = (read_run(out / f"jobs/shard-{index}").results for index in (1, 2))
    assert first
    assert second
    merged = read_run(out / "report").results
    assert [cell.id for cell in merged] == sorted(cell.id for cell in first + second)

    broken = SMALL | {"NIGHTLY_OPTIONS": "--no-such-option"}
    assert nightly("run", "shard-2", **broken).returncode == 2
    assert nightly("merge", **SMALL).returncode == 3
    assert "shard 2 of 2 is missing" in (out / "report/summary.md").read_text()


def test_the_hunt_takes_the_days_seed(nightly, out):
    days = {f"{datetime.now(UTC):%Y%m%d}"}
    done = nightly("hunt", **SMALL, NIGHTLY_HUNT="--budget 1 --executor local")
    assert done.returncode == 0, done.stdout + done.stderr
    days.add(f"{datetime.now(UTC):%Y%m%d}")
    assert str(json.loads((out / "hunt/hunt.json").read_text())["seed"]) in days
    assert (out / "hunt/summary.md").is_file()


def test_an_own_job_that_left_nothing_is_missed(nightly, out):
    (out / "jobs/shard-1").mkdir(parents=True)
    write_run(run_of(result()), out / "jobs/shard-1")
    settings = SMALL | {"NIGHTLY_SHARDS": "1", "NIGHTLY_OWN_JOBS": "tensorrt=gpu"}
    assert nightly("merge", **settings).returncode == 3
    assert "No results came from own-tensorrt" in (out / "report/summary.md").read_text()


def test_a_job_keeps_the_newest_image_that_it_used_and_loads_it_next_time(nightly, tmp_path):
    """With a `docker` command that lists images and writes down what it is asked."""
    docker = tmp_path / "bin/docker"
    docker.parent.mkdir()
    docker.write_text(
        "#!/bin/sh\n"
        'case "$1" in\n'
        "  image) echo opmatrix/onnxruntime:1.32.0-new opmatrix/onnxruntime:1.32.0-old"
        " opmatrix/other:1.0-new;;\n"
        '  save) touch "$3"; echo "$@" >> asked;;\n'
        '  *) echo "$@" >> asked;;\n'
        "esac\n"
    )
    docker.chmod(0o755)
    settings = SMALL | {
        "NIGHTLY_TOOLCHAINS": "onnxruntime@1.32.0",
        "NIGHTLY_IMAGES": "kept",
        "PATH": f"{docker.parent}{os.pathsep}{os.environ['PATH']}",
    }
    for _ in range(2):
        assert nightly("run", "shard-1", **settings).returncode == 0
    assert (tmp_path / "asked").read_text().splitlines() == [
        "save -o kept/images.tar opmatrix/onnxruntime:1.32.0-new",
        "load -i kept/images.tar",
    ]


def test_the_checkout_that_every_job_shares_brings_models_from_git_lfs():
    workflow = (ROOT / ".github/workflows/nightly.yml").read_text()
    shared = workflow.partition("- &checkout")[2].partition("- &python")[0]
    assert "  lfs: true" in shared
