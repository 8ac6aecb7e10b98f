"""A task in `check`, `run`, MODEL.toml, pytest and every report."""

import base64
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.judging import saved_model

LOSSY = ("--toolchain-dir", Path(__file__).parents[1] / "fakes/lossy", "-t", "lossy")
COARSE = (*LOSSY, "--option", "coarse=mean")
EXACT = ("-t", "onnxruntime@latest")
INT8 = ("-t", "rknn@2.3.2", "--precision", "int8", "--no-locate")
# The class of a photo is its strongest colour.
COLOURS = """g (float[1, 3, 8, 8] x) => (float[1, 3] y) {
    mean = GlobalAveragePool(x)  y = Flatten(mean) }"""
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def photos(tmp_path):
    """Forty, in folders by class. In every fourth, the colour is too faint for steps of a half."""
    saved_model(tmp_path, COLOURS)
    for number in range(40):
        colour = np.full(3, 5 + number)
        colour[number % 3] += 15 if number % 4 == 0 else 180
        folder = tmp_path / "photos" / ("0 red", "1 green", f"2 {HOSTILE}")[number % 3]
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 12), tuple(colour)).save(folder / f"{number}.png")
    return ("--inputs", "photos", "--labels", "photos", "--task", "classify")


def result_of(done):
    (result,) = json.loads(done.stdout)["results"]
    return result


def test_check_says_the_drop_and_shows_what_changed(opmatrix, photos, tmp_path):
    flags = ("--no-locate", "--out", "out", "--outputs", "saved")
    done = opmatrix("check", "m.onnx", *photos, *COARSE, *flags)
    assert done.returncode == 1
    assert "top-1 fell from 100.0 to 85.0 on 40 labelled inputs" in done.stdout
    assert "1 green/16.png: class 1 -> class 0" in done.stdout
    page = (tmp_path / "out/report.html").read_text()
    assert HOSTILE not in page
    pictures = re.findall(r"data:image/jpeg;base64,([^\"]+)", page)
    assert len(pictures) == 6
    first = Image.open(io.BytesIO(base64.b64decode(pictures[0])))
    assert first.getpixel((9, 9)) == pytest.approx((21, 36, 21), abs=3)
    (cell,) = (tmp_path / "saved").glob("m-*")
    assert len(list(cell.rglob("*.npz"))) == 40
    assert np.load(cell / "1 green/1.png.npz")["y"].tolist() == [[0, 0.5, 0]]


def test_max_drop_and_labels_are_part_of_the_cached_result(opmatrix, photos, tmp_path):
    def task(*flags):
        done = opmatrix("check", "m.onnx", *photos[:2], "--task=classify", *EXACT, "--json", *flags)
        return result_of(done)["task"]

    names = [path.name for path in (tmp_path / "photos").rglob("*.png")]
    for label, reference in ((0, 35), (1, 32.5)):
        (tmp_path / "labels.csv").write_text("".join(f"{name},{label}\n" for name in names))
        assert task("--labels", "labels.csv")["reference"] == reference
    assert (task()["limit"], task("--max-drop", "0")["limit"]) == (5, 0)


def test_a_run_has_the_task_in_every_report_but_no_answer(opmatrix, photos, tmp_path):
    settings = 'inputs = "photos"\nlabels = "photos"\ntask = "classify"\nmax_drop = 2\n'
    (tmp_path / "m.toml").write_text(settings)
    done = opmatrix("run", "m.onnx", *COARSE, "--out", "out")
    reports = [
        (tmp_path / "out" / n).read_text() for n in ("summary.md", "junit.xml", "report.html")
    ]
    command = [sys.executable, "-m", "pytest", "m.onnx", "--opmatrix-toolchain=lossy"]
    command += [f"--opmatrix-toolchain-dir={LOSSY[1]}", "--opmatrix-option=coarse=mean"]
    command += ["--opmatrix-max-drop=2"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    tested = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, tested.returncode) == (1, 1)
    for report in (done.stdout, tested.stdout, *reports):
        assert re.search(r"the drop is 15 points .* past the limit of 2", report)
    task = json.loads((tmp_path / "out/results.jsonl").read_text())["task"]
    assert (task["count"], len(task["changed"]), task["examples"]) == (40, 6, [])


def test_a_function_comes_from_the_settings_and_never_from_beside_a_model(
    opmatrix, photos, tmp_path
):
    (tmp_path / "own.py").write_text("open('ran', 'w')\ndef red(o): return 100 * float(o[0][0, 0])")
    (tmp_path / "m.toml").write_text('inputs = "photos"\ntask = "own.py:red"')
    refused = opmatrix("check", "m.onnx", *EXACT)
    assert (refused.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert "[task.NAME]" in refused.stderr
    (tmp_path / "m.toml").write_text('inputs = "photos"\ntask = "redness"')
    (tmp_path / "opmatrix.toml").write_text('[task.redness]\nfunction = "own.py:red"')
    first = result_of(opmatrix("run", "m.onnx", *EXACT, "--json"))["task"]
    (tmp_path / "own.py").write_text("def red(o): return 50 * float(o[0][0, 0])")
    second = result_of(opmatrix("run", "m.onnx", *EXACT, "--json"))["task"]
    assert (first["name"], first["score"]) == ("redness", pytest.approx(2 * second["score"], 0.01))


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--task classify", "made-up inputs have no task"),
        ("--inputs photos --task clasify", "no task is named 'clasify'"),
        ("--inputs photos --labels photos", "need a task"),
        ("--inputs photos --task classify --labels gone.csv", "gone.csv: No such file"),
        ("--inputs photos --task gone.py:f", "gone.py: the task's file doesn't exist"),
        ("--inputs photos --task detect", "detect doesn't fit the outputs"),
        ("--inputs photos --task classify --max-drop 101", "from 0 to 100"),
    ],
)
def test_bad_input_is_named(opmatrix, photos, flags, complaint):
    done = opmatrix("check", "m.onnx", *EXACT, *flags.split())
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert complaint in " ".join(done.stderr.split())


def test_int8_is_judged_on_held_out_photos_if_there_are_enough(opmatrix, photos, tmp_path):
    result = result_of(opmatrix("check", "m.onnx", *photos, *INT8, "--json", "--outputs", "saved"))
    assert (result["calibration_sets"], result["task"]["count"], result["held_out"]) == (
        20,
        20,
        True,
    )
    assert (result["task"]["score"], len(list(tmp_path.glob("saved/**/*.npz")))) == (100, 20)
    printed = opmatrix("check", "m.onnx", *photos, *INT8, "--precision", "fp16").stdout
    assert "calibrated on 20 of your inputs, and judged on 20 others" in printed
    assert "on 40 labelled inputs" in printed
    few = opmatrix("check", "m.onnx", "--inputs", "photos/0 red", *INT8).stdout
    assert "int8 was judged on its own calibration" in few


def test_fix_wins_the_task_back_and_its_model_keeps_the_task(opmatrix, photos, tmp_path):
    text = """g (float[1, 3, 8, 8] x) => (float[1, 3] y) {
        uneven = Conv(x, up)  kept = Relu(uneven)  even = Conv(kept, down)
        mean = GlobalAveragePool(even)  y = Flatten(mean) }"""
    gains = np.diag([1.0, 1, 900])
    saved_model(
        tmp_path, text, up=gains[..., None, None], down=np.linalg.inv(gains)[..., None, None]
    )
    column = (*INT8[:4], "--option", "optimization_level=0")
    fixed = json.loads(opmatrix("fix", "m.onnx", *photos, *column, "-o", "f.onnx", "--json").stdout)
    scores = [fixed[each]["task"]["score"] for each in ("before", "after")]
    assert (scores[0] < 70, scores[1], fixed["reached"]) == (True, 100, True)
    again = result_of(opmatrix("check", "f.onnx", *INT8, "--json"))
    assert (again["status"], again["task"]["labelled"], again["task"]["count"]) == (
        "pass",
        True,
        20,
    )


def test_pixel_settings_are_taken_as_people_type_them(opmatrix, photos, tmp_path):
    (tmp_path / "m.toml").write_text('resize = "Crop"')
    flags = ("--mean", "-1,-1,-1", "--channels", "BGR", "--std", "1", "--outputs", "saved")
    assert opmatrix("check", "m.onnx", "--inputs", "photos/0 red", *flags, *EXACT).returncode == 0
    assert np.load(next(tmp_path.glob("saved/*/0.png.npz")))["y"].tolist() == [[6, 6, 21]]
