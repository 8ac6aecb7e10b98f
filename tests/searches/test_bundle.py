"""What a bundle holds, what it never holds, and when there is none."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pytest

from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.finding import find_toolchains
from opmatrix.catalog.toolchains.manifests import Version
from opmatrix.graphs.storage.files import save_sample
from opmatrix.records.case import Case, Cell
from opmatrix.records.errors import BadInput
from opmatrix.records.result import Change
from opmatrix.records.run import Run, RunInfo
from opmatrix.searches.bundle import NoEvidence, write_bundle, write_new_bundles
from opmatrix.searches.bundle.privacy import Scrubber
from opmatrix.searches.bundle.recipes import recipe_for
from support.acme import case_of, model_with, unpack, write_toolchain

WEIGHT = np.float32(0.7310585)


@pytest.fixture
def acme(tmp_path, evaluator_for):
    return evaluator_for(toolchain_dirs=(str(write_toolchain(tmp_path)),))


def column(evaluator, version="1", precision="fp32"):
    return evaluator.column("acme", version, "chip", precision)


def private_model():
    """Its fault needs its weight, and its notes and names tell whose it is."""
    model = model_with("Max")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(WEIGHT), "falcon_w"))
    model.graph.node[1].input.append("falcon_w")
    model.graph.node[1].name = "/home/alice/falcon/Max"
    model.graph.node[1].doc_string = 'File "/srv/secret/train.py", line 3'
    model.graph.input[0].name = model.graph.node[0].input[0] = "alice_image"
    onnx.helper.set_model_props(model, {"source": "/srv/secret/run7"})
    return model


def all_bytes(folder):
    return b"\n".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_the_command_takes_the_newest_version_with_the_fault(tmp_path, opmatrix):
    save_sample(case_of(model_with("Sin")).load(), tmp_path / "net.onnx")
    flags = ["-t", "acme", "--toolchain-dir", write_toolchain(tmp_path), "--json"]
    done = opmatrix("bundle", "net.onnx", "-o", "out/report.zip", *flags)
    assert done.returncode == 0, done.stderr
    assert "taking acme-2-chip-fp32: the newest with a fault" in done.stderr
    told = json.loads(done.stdout)
    assert told["reproduced"] is True
    assert [each["status"] for each in told["results"]] == ["crash", "crash", "pass"]

    assert [path.name for path in tmp_path.glob("out/[!.]*")] == ["report.zip"]
    folder = unpack(tmp_path / "out/report.zip")
    assert [node.op_type for node in onnx.load(folder / "model.onnx").graph.node] == ["Sin"]
    assert json.loads((folder / "bundle.json").read_text())["format"] == 1
    issue = (folder / "ISSUE.md").read_text()
    assert issue.startswith("# Sin: SIGSEGV in compile (Acme 2, chip, fp32)\n")
    assert "| 0 | not tried" in issue
    assert "| 1 | crash (SIGSEGV), with the same signature |" in issue
    listed = re.findall(r"^\| `(.*)` \|", (folder / "README.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["net.onnx", "-t", "acme@0"], 1, "simulated, which is no evidence"),
        (["net.onnx", "-t", "acme@1"], 1, "no fault to report"),
        (["net.onnx", "-t", "acme@0", "--no-simulate"], 3, "can't be installed"),
        (["absent-acme-1-chip-fp32"], 2, "there is no case absent"),
        (["absent-acme-9-chip-fp32"], 2, "neither a file nor a cell's id"),
    ],
)
def test_the_command_says_why_there_is_no_bundle(tmp_path, opmatrix, arguments, status, words):
    save_sample(case_of(model_with("Relu")).load(), tmp_path / "net.onnx")
    done = opmatrix(
        "bundle", *arguments, "-o", "r.zip", "--toolchain-dir", write_toolchain(tmp_path)
    )
    assert (done.returncode, words in " ".join(done.stderr.split())) == (status, True), done.stderr
    assert not (tmp_path / "r.zip").exists()


def test_a_cell_of_the_users_own_cases_is_bundled_by_its_id(tmp_path, opmatrix):
    save_sample(case_of(model_with("Cos")).load(), tmp_path / "models/net.onnx")
    flags = ["--cases", "models", "--no-reduce", "--toolchain-dir", write_toolchain(tmp_path)]
    done = opmatrix("bundle", "net-acme-1-chip-fp32", "-o", "r.zip", *flags)
    assert "error on acme-1-chip-fp32, in 2 nodes" in done.stdout, done.stderr
    # The message has a fence of its own, which must not end the quotation.
    assert "````text\nValueError: no room" in (unpack(tmp_path / "r.zip") / "ISSUE.md").read_text()


def test_nothing_tells_who_or_where_and_weights_are_announced(tmp_path, acme, monkeypatch):
    for name, value in {
        "USER": "alice",
        "LOGNAME": "alice",
        "ACME_TOKEN": "hunter2-hunter2",
    }.items():
        monkeypatch.setenv(name, value)
    case = case_of(private_model(), tmp_path / "net.onnx")
    outcome = write_bundle(acme, case, column(acme), tmp_path / "r.zip", reduce=False)
    assert outcome.reproduced
    folder = unpack(tmp_path / "r.zip")
    held = all_bytes(folder)
    for private in ("alice", "hunter2", "/srv/secret", f"{Path.home()}/", str(tmp_path)):
        assert private.encode() not in held
    assert "acme <user> <path>/model.onnx <path>/acme.cfg" in (folder / "repro.log").read_text()
    assert WEIGHT.tobytes() in held
    assert "holds weights" in outcome.notices[0]
    assert "holds weights" in (folder / "README.md").read_text()


@pytest.mark.parametrize("reduce", [True, False])
def test_an_anonymous_bundle_has_no_name_or_weight_of_the_model(tmp_path, acme, reduce):
    case = Case.of("falcon", case_of(private_model()).load(), tmp_path / "falcon.onnx")
    out = tmp_path / "r.zip"
    outcome = write_bundle(acme, case, column(acme), out, reduce=reduce, privacy="anonymous")
    assert (outcome.reproduced, outcome.notices) == (True, ())
    assert outcome.result.nodes == (1 if reduce else 2)
    held = all_bytes(unpack(out))
    assert b"falcon" not in held
    assert WEIGHT.tobytes() not in held


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("at /opt/my envs/lib/site-packages/sdk/a.so(+0x1f)", "at <path>/sdk/a.so(+0x1f)"),
        ('File "/home/bob/secret/run.py", line 3', 'File "<path>/run.py", line 3'),
        ("in /Users/bob", "in <path>"),
        ("CI_JOB=7 and s3cr3t-value", "<variable> and <variable>"),
        ("\x1b[1;31macme-toolkit\x1b[0m\x07 7", "acme-toolkit 7"),
        ("at /_src/api/network.cpp:12, /homes/x", "at /_src/api/network.cpp:12, /homes/x"),
    ],
)
def test_scrubbing_leaves_what_the_vendor_needs(text, scrubbed):
    variables = {"CI_JOB": "7", "KEY": "s3cr3t-value", "TOOL": "acme-toolkit"}
    assert Scrubber([Path("/opt/my envs")], variables, public="acme-toolkit")(text) == scrubbed


def test_only_an_earlier_bundle_is_replaced(tmp_path, acme):
    case, out = case_of(model_with("Cos")), tmp_path / "r.zip"
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("thesis.tex", "")
    (tmp_path / "net.onnx").write_text("mine")
    for taken in (out, tmp_path / "net.onnx", tmp_path):
        with pytest.raises(BadInput, match=r"would overwrite|can't write"):
            write_bundle(acme, case, column(acme), taken)
    out.unlink()
    for precision in ("fp32", "int8"):
        write_bundle(
            acme, case, column(acme, "1", precision), out, reduce=False, other_versions=False
        )
    assert "calibration/3.npz" in zipfile.ZipFile(out).namelist()
    with zipfile.ZipFile(shutil.copy(out, tmp_path / "sent.zip"), "a") as sent:
        sent.writestr("notes.txt", "mine")
    with pytest.raises(BadInput, match="would overwrite"):
        write_bundle(acme, case, column(acme), tmp_path / "sent.zip")
    with pytest.raises(NoEvidence, match="no fault"):
        write_bundle(acme, case_of(model_with("Relu")), column(acme), out)
    assert zipfile.ZipFile(out).testzip() is None


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("\n{% if %}", r"issue.md.j2:2: Expected an expression"),
        ("{{ hedline }}", "'hedline' is undefined"),
    ],
)
def test_a_broken_template_is_named(tmp_path, acme, form, words):
    (tmp_path / "acme/issue.md.j2").write_text(form)
    case, out = case_of(model_with("Cos")), tmp_path / "out/r.zip"
    with pytest.raises(BadInput, match=words):
        write_bundle(acme, case, column(acme), out, reduce=False, other_versions=False)
    assert not list(tmp_path.glob("out/*"))


def test_a_users_wheel_takes_the_place_of_its_pin():
    rknn = find_toolchains(Options())["rknn"]
    rknn.versions["own"] = Version(lock="locks/2.3.2.txt", wheel="/home/alice/rknn-9-any.whl")
    pinned, own = recipe_for(rknn, "2.3.2"), recipe_for(rknn, "own")
    assert pinned.requirements == rknn.lock("2.3.2").read_text().partition("\n")[2]
    assert own.requirements == pinned.requirements.partition("rknn-toolkit2==")[0]
    assert (own.wheel, own.python) == ("rknn-9-any.whl", "3.11")


def test_a_night_gets_one_bundle_for_each_new_real_signature(tmp_path, acme):
    models = {name: model_with(name.partition("_")[0]) for name in ("Cos_big", "Cos", "Sin", "Exp")}
    models["Cos_big"].graph.node.insert(0, onnx.helper.make_node("Relu", ["x"], ["unused"]))
    cases = {name: Case.of(name, case_of(model).load()) for name, model in models.items()}
    big, small, listed, logged = (
        acme.evaluate(Cell(case, column(acme))) for case in cases.values()
    )
    change = msgspec.structs.replace
    results = (
        big,
        change(small, change=Change.REGRESSED),
        change(listed, change=Change.EXPECTED),
        change(logged, executor="simulated"),
        change(logged, flaky=True),
        # This one no longer fails when it is tried again.
        change(logged, id="gone", case="Relu", nodes=1),
    )
    cases["Relu"] = case_of(model_with("Relu"))
    said = []
    written = write_new_bundles(acme, Run(RunInfo(), results), cases, tmp_path / "b", said.append)
    assert written == list(tmp_path.glob("b/*.zip")) == [tmp_path / "b/Cos-acme-1-chip-fp32.zip"]
    assert any(line.startswith("No bundle for gone: there is no fault") for line in said)


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a\\..\\..\\x"])
def test_an_inputs_name_is_no_path_out_of_its_archive(acme, name, tmp_path):
    model = model_with("Sin")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    out = tmp_path / "report.zip"
    outcome = write_bundle(acme, case_of(model), column(acme), out, reduce=False)
    assert outcome.reproduced
    (member,) = zipfile.ZipFile(unpack(out) / "inputs.npz").namelist()
    assert re.fullmatch(r"input0_\w+\.npy", member)


def test_the_pins_of_a_model_that_needs_torch_hold_it():
    rknn = find_toolchains(Options())["rknn"]
    plain, with_torch = (recipe_for(rknn, "2.5.0", extra) for extra in (None, "torch"))
    assert (plain.conda, "typing-extensions==" in plain.requirements) == ("", False)
    assert "::pytorch=2.1.0=cpu_" in with_torch.conda
    assert "typing-extensions==" in with_torch.requirements
