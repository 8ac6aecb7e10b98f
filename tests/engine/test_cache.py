import shutil
from dataclasses import replace

import numpy as np
import pytest

from opmatrix.catalog.settings.options import Options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.records.case import Case, Cell, Sample
from support import unruly

SAMPLE = Sample(unruly.model().SerializeToString(), {"x": np.ones((2, 3), np.float32)})


@pytest.fixture
def evaluate(own_home, tmp_path, monkeypatch):
    monkeypatch.setenv("OPMATRIX_HOME", str(own_home["OPMATRIX_HOME"]))
    folder = shutil.copytree(unruly.FOLDER, tmp_path / "unruly")
    manifest = folder / "toolchain.toml"
    manifest.write_text(manifest.read_text().replace("../../..", str(unruly.FOLDER.parents[2])))

    def evaluate(sample=SAMPLE, version="1.0", precision="fp32", name="case", **options):
        with Evaluator(Options(toolchain_dirs=(str(folder),), **options)) as evaluator:
            column = evaluator.column("unruly", version, "chip", precision)
            return evaluator.evaluate(Cell(Case.of(name, sample), column))

    evaluate.folder = folder
    assert not evaluate().cached
    return evaluate


def test_a_hit_takes_the_name_of_the_case_that_asks(evaluate):
    result = evaluate(name="other")
    assert (result.cached, result.case, result.status) == (True, "other", "pass")


def test_whatever_could_change_a_verdict_is_a_miss(evaluate):
    assert not evaluate(replace(SAMPLE, inputs={"x": np.zeros((2, 3), np.float32)})).cached
    assert not evaluate(precision="fp16").cached
    assert not evaluate(timeout=7).cached
    assert not evaluate(no_cache=True).cached
    with (evaluate.folder / "driver.py").open("a") as driver:
        driver.write("# changed\n")
    assert not evaluate().cached
    adapter = "from opmatrix import Reading\ndef read(seen, model): return Reading(refusal='no')\n"
    (evaluate.folder / "adapter.py").write_text(adapter)
    assert evaluate().status == "error"


def test_a_users_interpreter_is_never_cached(evaluate):
    assert [evaluate(version="2.0").cached for _ in range(2)] == [False, False]


def test_a_damaged_or_unwritable_cache_only_costs_time(evaluate, own_home):
    results = own_home["OPMATRIX_HOME"] / "results"
    (entry,) = results.glob("*/*")
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-5], whole[:40] + bytes([whole[40] ^ 1]) + whole[41:]):
        entry.write_bytes(damaged)
        result = evaluate()
        assert (result.status, result.cached) == ("pass", False)
    assert evaluate().cached
    shutil.rmtree(results)
    results.write_text("a file in the folder's place refuses writes even to root")
    assert evaluate().status == "pass"


def test_a_subfolder_and_the_variables_that_steer_it_are_in_the_key(evaluate, monkeypatch):
    table = evaluate.folder / "tables" / "deep" / "limits.json"
    table.parent.mkdir(parents=True)
    for content in ("1", "2"):
        table.write_text(content)
        assert [evaluate().cached, evaluate().cached] == [False, True]
    monkeypatch.setenv("CI_JOB_ID", "17")
    assert evaluate().cached
    for name in ("UNRULY_STATE", "unruly_order", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(name, "/nowhere")
        assert not evaluate().cached
