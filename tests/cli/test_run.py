"""`run`, `baseline`, `diff` and `toolchains`, as a user types them."""

import io
import json
import sys
import zipfile

import pytest

from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.finding import find_toolchains
from opmatrix.executors.installs.environments import ensure_environment
from opmatrix.history.runs import write_run
from opmatrix.records.result import Result, Status
from opmatrix.reports.console import PlainConsole
from opmatrix.reports.run.summary import print_summary
from opmatrix.reports.terminal import print_matrix
from support.results import result, run_of
from support.unruly import LOCKED, results_in, write_models

RAISING = "from opmatrix import family\n@family(n=[1, 2])\ndef broken(g, n):\n    return 1 / 0\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["gone.onnx"], "gone.onnx: no such file"),
        (["empty.onnx"], "the file is empty"),
        (["text.onnx"], "not an ONNX model"),
        (["-t", "rknpu"], "onnxruntime, qnn, rknn, tensorrt,"),
        (["-t", "rknn@2.3"], "choose from 1.x, 2.2.0,"),
        (["-t", "rknn", "--target", "mali"], "choose from rk3562, rk3566,"),
        (["-k", "nothing_like_it"], "matches no cell"),
        (["--suite", "weekly"], "choose from nightly, onnx-node, smoke"),
        (["raising.py", "-t", "onnxruntime@latest"], "raising.py:4: ZeroDivisionError"),
        (["syntax.py"], "syntax.py:1: SyntaxError"),
        (["-k", "conv_relu", "--out", "text.onnx"], "can't write to text.onnx"),
    ],
)
def test_bad_input_is_one_message(arguments, complaint, opmatrix, tmp_path):
    files = {"empty.onnx": "", "text.onnx": "hello", "raising.py": RAISING, "syntax.py": "def"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = opmatrix("run", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    progress = ("Running", "Installing")  # It may be the first test to need that version.
    (message,) = [line for line in done.stderr.splitlines() if not line.startswith(progress)]
    assert complaint in message


def test_a_night_is_red_only_for_what_changed(opmatrix, own_home, tmp_path):
    def night(*flags):
        done = opmatrix("run", "m", *LOCKED, "--out", "out", "-n", 1, *flags, env=own_home)
        return done.returncode, {c: r["change"] for c, r in results_in(tmp_path / "out").items()}

    write_models(tmp_path / "m", a="healthy", b="segfault")
    assert night() == (1, {"a": None, "b": None})
    assert opmatrix("baseline", "update", "out").returncode == 0
    assert night() == (0, {"a": "expected", "b": "expected"})
    assert night("--no-baseline")[0] == 1

    write_models(tmp_path / "m", a="crash_once", b="healthy")
    assert night() == (0, {"a": "flaky", "b": "fixed"})
    assert results_in(tmp_path / "out")["a"]["tries"] == ["crash", "pass"]
    assert night("--strict") == (1, {"a": "expected", "b": "fixed"})  # A flake is not cached.

    (own_home["UNRULY_STATE"] / "tries").unlink()
    write_models(tmp_path / "m", a="crash_always", b="raises")
    assert night() == (1, {"a": "regressed", "b": "changed"})
    tries = (own_home["UNRULY_STATE"] / "tries").read_text().splitlines()
    assert len({line.split()[1] for line in tries}) == len(tries) == 3


def test_the_users_own_files_are_never_replaced(opmatrix, tmp_path):
    write_models(tmp_path / "m", a="healthy")
    (tmp_path / "logs").mkdir()
    own = [tmp_path / name for name in ("summary.md", "logs/build.log", "gram_matmul.opset13.onnx")]
    for path in own:
        path.write_text("mine")
    assert opmatrix("run", "m", *LOCKED, "--out", "out").returncode == 0
    for command in (("run", "m", *LOCKED), ("report", "out")):
        assert "would overwrite summary.md" in opmatrix(*command, "--out", ".").stderr
    assert "would overwrite" in opmatrix("cases", "-k", "gram_matmul", "--save", ".").stderr
    assert own.pop(0).rename(tmp_path / "moved").read_text() == "mine"
    assert [opmatrix("run", "m", *LOCKED, "--out", ".").returncode for _ in range(2)] == [0, 0]
    assert [path.read_text() for path in own] == ["mine", "mine"]


def test_an_unfinished_run_is_never_called_a_safe_upgrade(opmatrix, tmp_path):
    both = result("a"), result("b")
    write_run(run_of(*both), tmp_path / "old")
    write_run(run_of(both[0], planned=2, finished=False), tmp_path / "new")
    assert opmatrix("diff", "old", "new").returncode == 3


def test_the_summary_counts_what_could_not_run_and_forges_no_line():
    forged = result("a", "error", change="expected"), result("b", "unavailable", message="x\n::y")
    text = io.StringIO()
    print_summary(PlainConsole(file=text), run_of(*forged))
    assert "x ::y" in text.getvalue()
    assert text.getvalue().endswith("Nothing changed; 1 could not run\n")


def test_a_name_that_the_terminal_cannot_show_is_escaped(opmatrix, tmp_path):
    write_models(tmp_path / "m", 模型="healthy")
    done = opmatrix("cases", "m", env={"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stdout.split()[0]) == (0, r"\u6a21\u578b")


def test_json_is_alone_on_standard_output(opmatrix, tmp_path):
    (tmp_path / "loud.py").write_text(
        "from opmatrix import family\nprint('loading')\n"
        "@family()\ndef loud(g):\n    print('building')\n    return g.Relu(g.input(2))\n"
    )
    done = opmatrix("run", "loud.py", "-t", "onnxruntime@latest", "--json")
    (record,) = json.loads(done.stdout)["results"]
    assert record["id"] == "loud.opset13-onnxruntime-1.32.0-cpu-fp32"
    listed = json.loads(opmatrix("cases", "loud.py", "--save", "saved", "--json").stdout)
    assert listed["cases"][0]["name"] == record["case"]
    assert list(record)[:17] == [
        *("schema", "id", "case", "toolchain", "version", "target", "precision", "executor"),
        *("status", "stage", "depth", "signal", "signature", "message", "cpu_nodes", "flaky"),
        "cached",
    ]


def test_diff_answers_whether_an_upgrade_is_safe(opmatrix):
    chosen = ("-k", "gram_matmul or conv_dilation", "-t", "rknn@2.3.0", "-t", "rknn@2.3.2")
    opmatrix("run", *chosen, "--no-baseline", "--out", "out")
    done = opmatrix("diff", "rknn@2.3.0", "rknn@2.3.2", "--run", "out")
    assert done.returncode == 1
    assert done.stdout.startswith(
        "Regressed: 1\n  gram_matmul.opset13-rknn-2.3.2-rk3566-fp16: pass"
    )
    assert "Fixed: 1" in done.stdout
    assert opmatrix("diff", "out", "out").returncode == 0
    assert "it holds rknn@2.3.0" in opmatrix("diff", "rknn@9", "rknn@2.3.2", "--run", "out").stderr


@pytest.mark.parametrize("width", [50, 80, 200])
def test_the_matrix_fits_the_terminal_and_shows_names_as_text(width):
    place = {"toolchain": "acme", "target": "chip", "precision": "fp16", "executor": "local"}
    crash = {"status": Status.CRASH, "signal": "SIGSEGV"}
    names = ["[red]\x1b[2Jname:smile:", "n" * 45]
    results = [
        Result(id=n, case=n, version=f"1.{v}", **place, **crash) for n in names for v in range(7)
    ]
    text = io.StringIO()
    print_matrix(PlainConsole(file=text, width=width), results)
    assert max(map(len, text.getvalue().splitlines())) <= width
    assert text.getvalue().count("SIGSEGV") == 14
    assert "[red][2Jname:smile:" in text.getvalue()


@pytest.mark.slow
def test_a_users_wheel_and_interpreter_become_versions(opmatrix, own_home, tmp_path):
    (own_home["OPMATRIX_HOME"] / "environments").unlink()
    python = ensure_environment(find_toolchains(Options())["onnxruntime"], "1.23.2", print)
    (site,) = python.parents[1].glob("lib/*/site-packages")
    wheel = tmp_path / "onnxruntime-1.23.2-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file in site.glob("onnxruntime*/**/*"):
            if file.is_file() and file.suffix != ".pyc" and "transformers" not in file.parts:
                archive.write(file, file.relative_to(site))

    def toolchains(*arguments):
        return opmatrix("toolchains", *arguments, env=own_home)

    assert toolchains("add", "onnxruntime@mine", "--wheel", wheel).returncode == 0
    assert toolchains("add", "onnxruntime@here", "--python", sys.executable).returncode == 0
    assert "already has" in toolchains("add", "onnxruntime@mine", "--wheel", wheel).stderr
    assert "not rknn-toolkit2" in toolchains("add", "rknn@9", "--wheel", wheel).stderr
    wheel.unlink()
    done = toolchains("doctor", "onnxruntime@mine", "onnxruntime@here")
    assert (done.returncode, done.stdout.count(": pass")) == (0, 2), done.stdout
    assert "mine    local, installed" in toolchains().stdout
    assert "environment and registration" in toolchains("remove", "onnxruntime@mine").stdout
    listing = toolchains().stdout
    assert "mine" not in listing
    assert listing.count("has not been run against the vendor's software") == 2
