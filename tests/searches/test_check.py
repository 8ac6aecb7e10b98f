import json
import shlex
from pathlib import Path

import onnx
import pytest

from opmatrix.catalog.cases.finding import find_cases
from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.toolchains.finding import Toolchain, find_toolchains
from opmatrix.catalog.toolchains.manifests import Version
from opmatrix.graphs.storage.files import save_sample
from opmatrix.history.baselines import KnownFault
from opmatrix.records.case import Case
from opmatrix.records.column import Column
from opmatrix.records.errors import NoEvidence
from opmatrix.records.result import Result, Status
from opmatrix.reports.model.check import diagnosis_sections
from opmatrix.searches.check.search import check
from opmatrix.searches.check.turns import turns
from opmatrix.searches.reduce.search import reduce
from opmatrix.searches.shared.choice import most_telling
from support import results as made_up
from support.patterns import CRASH, FAKE, case_of, network, open_fake, operators_of, parsed

PATTERNS = ("--toolchain-dir", str(FAKE), "-t")


def result(version, words):
    status, *marks = words.split()
    return Result(
        id=version, case="m", toolchain="t", version=version, target="c", precision="fp32",
        executor="simulated" if "simulated" in marks else "local", status=Status(status),
        flaky="flaky" in marks,
        depth=next((m for m in marks if m in ("compiled", "executed")), None),
    )  # fmt: skip


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (["pass", "crash", "pass"], [("broken", "1", True), ("fixed", "2", True)]),
        (["crash", "fallback", "fallback"], [("changed", "1", True)]),
        (["error simulated", "pass", "pass"], []),
        (["error simulated", "pass simulated"], []),
        (["crash", "unavailable", "pass"], [("fixed", "2", False)]),
        (["crash", "harness-error"], []),
        (["crash", None, "pass"], [("fixed", "2", False)]),
        (["pass", "crash flaky", "pass"], []),
        (["mismatch executed", "pass compiled"], []),
        (["pass", "disputed"], []),
    ],
)
def test_a_turn_needs_two_real_verdicts_and_is_exact_only_between_neighbours(row, expected):
    results = [result(str(version), words) for version, words in enumerate(row) if words]
    found = turns(results, Toolchain("t", Path(), None, dict.fromkeys("012", Version()), {}))
    assert [(turn.kind, turn.after.version, turn.exact) for turn in found] == expected


@pytest.fixture(scope="module")
def evaluator():
    with open_fake() as evaluator:
        yield evaluator


def test_known_wrong_numbers_must_be_in_the_same_operators(evaluator, monkeypatch):
    def one(name):
        sample = parsed(f"g (float[2] x) => (float[2] y) {{ y = {name.title()}(x) }}")
        return Case.of(name, sample)

    monkeypatch.setattr("opmatrix.searches.check.search.find_case", one)
    here = Column("patterns", "1", "chip", "fp32")
    known = [
        KnownFault(
            column=column, case=case, status=Status.MISMATCH, signature="mismatch:compare:values"
        )
        for column, case in ((here, "softplus"), (here, "elu"))
    ]
    case = case_of(network(10, {9: ["Softplus"]}))
    diagnosis = check(evaluator, case, known)
    assert diagnosis.findings[0].known == ("softplus",)
    said = dict(diagnosis_sections(diagnosis))["Fault on patterns"]
    assert said[-1].endswith("the same operators, though perhaps not the same cause: softplus.")
    assert check(evaluator, case, known[1:]).findings[0].known == ()


def test_ctrl_c_in_a_search_keeps_the_table(evaluator):
    def progress(text):
        if "try 2" in text:
            raise KeyboardInterrupt

    diagnosis = check(evaluator, case_of(network(20, {7: CRASH})), progress=progress)
    assert [each.status for each in diagnosis.results] == ["crash"]
    assert (diagnosis.findings[0].culprits, diagnosis.exit) == (None, 130)


def test_it_names_the_versions_and_nodes_and_its_next_command_works(opmatrix, tmp_path):
    model = onnx.load_model_from_string(network(20, {3: CRASH, 12: CRASH}).model)
    model.graph.input[0].type.tensor_type.shape.dim[3].dim_param = "width"
    onnx.save(model, tmp_path / "my model.onnx")
    checked = opmatrix("check", "my model.onnx", "--shape", "x0=1x4x8x8", *PATTERNS, "patterns")
    assert checked.returncode == 1
    assert "patterns, chip, fp32: broken in 2; fixed in 3." in checked.stdout
    assert "2 places:\n    Sin_4 + Cos_5\n    Sin_15 + Cos_16\n" in checked.stdout
    command = checked.stdout.partition("Next: ")[2].splitlines()[0]
    assert "Reduced 24 nodes to 2 " in opmatrix(*shlex.split(command)[1:]).stdout


def test_json_and_no_locate(opmatrix, tmp_path):
    save_sample(network(10, {3: ["Softsign"]}), tmp_path / "m.onnx")
    versions = (*PATTERNS, "patterns@0", "-t", "patterns@3")
    answer = json.loads(opmatrix("check", "m.onnx", *versions, "--json", "--no-locate").stdout)
    assert [each["executor"] for each in answer["results"]] == ["simulated", "local"]
    simulated, real = answer["findings"]
    assert [place["nodes"] for place in simulated["places"]] == [["Softsign_4"]]
    assert (real["searched"], real["places"], answer["turns"]) == (None, [], [])


def test_a_name_stays_text(opmatrix, tmp_path):
    model = onnx.load_model_from_string(network(10, {3: ["Erf"]}).model)
    model.graph.node[4].name = "[red]a\x1b[2J\nNext: b[/]"
    onnx.save(model, tmp_path / "m.onnx")
    printed = opmatrix("check", "m.onnx", *PATTERNS, "patterns@3").stdout
    assert "Erf: [red]a" in printed
    assert "\x1b" not in printed
    assert "\nNext: b" not in printed


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["patterns@0"], 0, "No real toolchain ran."),
        (["patterns@0", "--no-simulate"], 3, "No verdict"),
    ],
)
def test_a_model_with_no_fault(opmatrix, tmp_path, flags, status, words):
    save_sample(network(10), tmp_path / "m.onnx")
    checked = opmatrix("check", "m.onnx", *PATTERNS, *flags)
    assert checked.returncode == status
    assert words in checked.stdout
    assert "Next" not in checked.stdout


@pytest.mark.parametrize("last", ["Identity", "Softplus"])
def test_values_past_fp16_are_no_fault_of_the_toolchain_and_hide_none(last):
    case = case_of(
        parsed(f"""g (float[4] x) => (float[4] y) <float k = {{30}}> {{
        a = Mul(x, k)  huge = Exp(a)  b = Log(huge)  c = Div(b, k)  y = {last}(c) }}""")
    )
    with open_fake(precisions=("fp16",)) as evaluator:
        place, *hidden = check(evaluator, case).findings[0].culprits
        assert (place.operators, place.overflows) == (("Exp",), True)
        if last == "Softplus":
            assert [(each.operators, each.overflows) for each in hidden] == [(("Softplus",), False)]
            small = reduce(evaluator, case, evaluator.columns()[0]).sample
            assert operators_of(small) == ["Softplus"]
        else:
            assert hidden == []
            with pytest.raises(NoEvidence, match="range of fp16 at Exp:huge"):
                reduce(evaluator, case, evaluator.columns()[0])


def test_a_release_that_was_not_run_makes_a_turn_inexact():
    toolchains = find_toolchains(Options())
    assert not toolchains["onnxruntime"].are_neighbours("1.23.2", "1.32.0")
    assert not toolchains["rknn"].are_neighbours("2.2.0", "2.3.2")
    assert toolchains["rknn"].are_neighbours("2.3.2", "2.5.0")
    assert toolchains["tvm"].are_neighbours("0.25.0.post1", "0.26.0")


def test_one_vendors_version_is_not_held_against_anothers():
    def crash(toolchain, version):
        return made_up.result("a", "crash", version, toolchain=toolchain)

    chosen = most_telling([crash("one", "0.9"), crash("one", "0.10"), crash("other", "7.1")])
    assert (chosen.toolchain, chosen.version) == ("one", "0.10")


@pytest.mark.parametrize(("listed", "is_offered"), [("Softsign", True), ("Sigmoid", False)])
def test_a_known_fault_needs_the_same_operators_as_well_as_the_same_words(listed, is_offered):
    case = case_of(network(10, {3: ["Softsign"]}))
    with open_fake() as evaluator:
        (fault,) = check(evaluator, case, search=False).results
        name = next(c.name for c in find_cases(suite="nightly") if f"op_{listed}." in c.name)
        known = [KnownFault(fault.column, name, fault.status, fault.signature)]
        assert check(evaluator, case, known).findings[0].known == (name,) * is_offered
