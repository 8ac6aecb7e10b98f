import json
import os
import shlex
import signal
import subprocess
import sys
import time
import zipfile

import onnx
import pytest

from opmatrix.catalog.home import builtin_folder
from opmatrix.catalog.settings.options import Options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.generator.traits import traits_of
from opmatrix.graphs.storage.files import save_sample
from opmatrix.history.baselines import update
from opmatrix.history.runs import read_run
from opmatrix.records.errors import HarnessError
from opmatrix.searches.fuzz.folder import read_memory, write_model
from opmatrix.searches.fuzz.hunt import Hunt
from opmatrix.searches.fuzz.known import KnownFaults
from opmatrix.searches.fuzz.memory import ColumnMemory
from opmatrix.searches.fuzz.supply import GraphToTry
from support.patterns import CRASH, FAKE, network, open_fake, operators_of

ON_FAKE = ("-t", "patterns@2", "--toolchain-dir", FAKE)


def chain(*operators):
    g = Graph(13)
    x = g.input(2, 5)
    for operator in operators:
        x = g[operator](x)
    sample = finish(g, x)
    traits = frozenset(traits_of(onnx.load_from_string(sample.model)))
    return GraphToTry(sample, traits)


def hunt(evaluator, candidates, baselines=()):
    """Returns the memory, and each model that was kept."""
    (column,), left, memory, kept = evaluator.columns(), list(candidates), ColumnMemory(), []
    Hunt(
        evaluator,
        column,
        memory,
        KnownFaults(baselines, column),
        lambda _: left.pop(0),
        lambda graph, result: kept.append((graph.sample, result)),
        lambda: None,
        lambda: not left,
    ).run()
    return memory, kept


def test_each_fault_is_reduced_confirmed_and_kept_once(evaluator):
    graphs = [chain("Neg", *CRASH, "Tanh"), chain(*CRASH, "Abs"), chain("Neg", "Softplus", "Neg")]
    graphs += [chain("Softplus", "Tanh"), chain("Softsign", "Neg"), chain("Erf", "Neg")]
    memory, kept = hunt(evaluator, graphs)
    found = sorted((result.status, operators_of(sample)) for sample, result in kept)
    assert found == [
        ("crash", list(CRASH)),
        ("mismatch", ["Softplus"]),
        ("unsupported", ["Softsign"]),
    ]
    assert sorted(fault.graphs for fault in memory.faults.values()) == [1, 2, 2]
    assert memory.statuses == {"crash": 2, "mismatch": 2, "unsupported": 1, "fallback": 1}
    in_new_worker = {sample.model for sample, _, fresh in evaluator.tried if fresh}
    assert in_new_worker == {sample.model for sample, _ in kept}


def test_a_fault_that_a_baseline_lists_is_only_counted(evaluator, tmp_path):
    graphs = [chain("Neg", *CRASH), chain("Softplus", "Neg")]
    _, kept = hunt(evaluator, graphs)
    for sample, result in kept:
        write_model(tmp_path, GraphToTry(sample), result)
    update(tmp_path / "found/baseline", [result for _, result in kept])
    memory, kept = hunt(evaluator, [*graphs, chain("Floor", "Ceil")], [tmp_path / "found/baseline"])
    assert [result.message for _, result in kept] == ["rounded twice"]
    assert (memory.count("known"), memory.count("new")) == (2, 1)


def test_a_fault_that_does_not_repeat_in_a_new_worker_is_left_out(evaluator, monkeypatch):
    healthy = hunt(evaluator, [chain("Floor", "Ceil")])[1][0][1]
    usual = evaluator.evaluate
    monkeypatch.setattr(
        evaluator, "evaluate", lambda cell, fresh=False: healthy if fresh else usual(cell)
    )
    memory, kept = hunt(evaluator, [chain(*CRASH)])
    assert (kept, memory.count("unconfirmed")) == ([], 1)


def test_a_known_faults_trigger_is_avoided_and_its_neighbours_are_not(evaluator):
    others = ["Neg", "Abs", "Tanh", "Relu"] * 3
    graphs = [chain(*CRASH, name) for name in others]
    graphs += [chain(name, wave) for name in others for wave in CRASH]
    memory, _ = hunt(evaluator, graphs)
    assert memory.chance_to_try(chain("Exp", *CRASH).traits) < 0.25
    assert memory.chance_to_try(chain("Exp", "Sin", "Neg").traits) == 1


def test_the_rules_that_fired_are_counted(evaluator):
    graphs = [chain("Neg", "Abs"), chain("Abs", "Neg"), chain("Neg", "Tanh"), chain("Abs", "Tanh")]
    assert hunt(evaluator, graphs)[0].rules == {"Neg": 3, "Abs": 3, "Tanh": 2}


def test_our_own_failure_on_every_graph_ends_the_hunt_and_is_no_fault(monkeypatch):
    with open_fake() as evaluator:
        monkeypatch.setattr(evaluator.toolchains["patterns"].adapter, "read", lambda *_: 1 / 0)
        with pytest.raises(HarnessError, match="ZeroDivisionError"):
            hunt(evaluator, [chain("Neg", "Abs")] * 100)


def stopped_hunt(folder, *arguments, once):
    """Runs the command until its memory is as wanted, and then presses Ctrl-C."""
    command = [sys.executable, "-m", "opmatrix", "fuzz", *arguments, "--budget", "600"]
    with subprocess.Popen(
        [*command, "--out", "hunt"],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        while process.poll() is None and not any(
            map(once, read_memory(folder / "hunt").columns.values())
        ):
            time.sleep(0.2)
        process.send_signal(signal.SIGTERM)
        said = process.communicate()[0]
    assert process.returncode == 130, said
    assert "The same command goes on from here" in said
    return read_memory(folder / "hunt")


def test_a_stopped_hunt_near_a_model_goes_on_and_its_finds_are_a_suite(opmatrix, tmp_path):
    save_sample(network(10, {4: CRASH}), tmp_path / "net.onnx")
    flags = ["net.onnx", *ON_FAKE]

    def has_crashed(memory):
        return any(each.status == "crash" for each in memory.finds)

    (before,) = stopped_hunt(tmp_path, *flags, "--seed", "7", once=has_crashed).columns.values()
    assert read_run(tmp_path / "hunt").unfinished
    done = opmatrix("fuzz", *flags, "--budget", "0", "--out", "hunt", "--json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["seed"]) == (1, 7), done.stderr
    assert answer["hunts"][0]["graphs"] == before.graphs
    (crash,) = (each for each in answer["results"] if each["status"] == "crash")
    versions = {r["version"]: r["status"] for r in answer["results"] if r["case"] == crash["case"]}
    assert versions == {"1": "pass", "2": "crash", "3": "pass"}
    assert "SIGSEGV" in opmatrix(*shlex.split(crash["command"])[1:]).stdout
    suite = json.loads(opmatrix("run", "hunt/found", *ON_FAKE, "--json").stdout)["results"]
    assert {r["signature"] for r in suite} == {r.signature for r in before.finds}

    def has_gone_on(memory):
        return memory.graphs > before.graphs

    (after,) = stopped_hunt(tmp_path, *flags, once=has_gone_on).columns.values()
    assert after.drawn["7 1/1"] > before.drawn["7 1/1"]
    assert after.finds[: len(before.finds)] == before.finds


def test_it_finds_a_real_fault_of_rknn_and_packs_it(opmatrix, tmp_path):
    flags = ["-t", "rknn@2.5.0", "--no-baseline"]
    (memory,) = stopped_hunt(tmp_path, *flags, once=lambda each: each.finds).columns.values()
    assert memory.rules
    done = opmatrix("fuzz", *flags, "--budget", "0", "--out", "hunt", "--bundles")
    assert done.returncode == 1, done.stderr
    assert f"{memory.finds[0].case}, " in done.stdout
    assert "Reproduced" in done.stderr
    with zipfile.ZipFile(tmp_path / f"hunt/bundles/{memory.finds[0].id}.zip") as bundle:
        assert any(name.endswith("repro.py") for name in bundle.namelist())


def test_shards_merge_into_one_report(opmatrix, tmp_path):
    for shard in "12":
        flags = ["--budget", "0", "--shard", f"{shard}/2", "--out", shard]
        assert opmatrix("fuzz", *ON_FAKE, *flags).returncode == 0
    assert opmatrix("report", "1", "2", "--out", "both").returncode == 0
    assert "shard 2 of 2 is missing" in opmatrix("report", "1", "--out", "one").stdout


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["missing.onnx"], 2, "missing.onnx"),
        (["--shape", "x=1x2"], 2, "go with .onnx files"),
        (["--baseline", "nowhere"], 2, "no such folder"),
        (["--out", "damaged"], 2, "no record of a hunt"),
        (["--out", "later"], 2, "format 2"),
        (["--out", "night"], 2, "no hunt"),
        (["--out", os.devnull + "/x"], 2, "can't write"),
        (["-t", "vitis-ai"], 3, "only simulated"),
    ],
)
def test_bad_input_is_named(opmatrix, tmp_path, flags, status, words):
    files = {"damaged/hunt.json": "{", "later/hunt.json": '{"format": 2}'}
    for name, text in (files | {"night/run.json": '{"shard_count": 1}'}).items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    done = opmatrix("fuzz", *ON_FAKE, "--budget", "0", *flags)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
    assert words in done.stderr


def test_outputs_that_rknn_leaves_out_are_one_fault_whatever_made_them():
    def with_a_constant_output(operator):
        g = Graph(13)
        outputs = [g.Relu(g.input(2, 5)), g[operator](g.weight(3, 4))]
        return GraphToTry(finish(g, outputs), frozenset([operator]))

    with Evaluator(Options(toolchains=("rknn@2.5.0",))) as evaluator:
        memory, kept = hunt(evaluator, map(with_a_constant_output, ["Neg", "Abs", "Tanh"]))
    assert (list(memory.faults), len(kept)) == (["mismatch:compare:count"], 1)


def test_a_refusal_that_names_two_known_operators_is_not_new():
    g = Graph(18)
    reversed_rows = g.ReverseSequence(g.input(3, 2), g.const([3, 2]))
    both = GraphToTry(finish(g, g.CenterCropPad(reversed_rows, [2, 2])), frozenset(["both"]))
    with Evaluator(Options(toolchains=("tvm@latest",))) as evaluator:
        memory, kept = hunt(evaluator, [both], [builtin_folder("cases") / "baseline"])
        assert (memory.statuses, memory.count("known"), kept) == ({"unsupported": 1}, 1, [])
        ((_, refusal),) = hunt(evaluator, [both])[1]
    assert (refusal.status, refusal.nodes) == ("unsupported", 1)


def test_wrong_values_are_no_find_if_a_part_of_the_graph_shows_them_disputed():
    g = Graph(14)
    window = {"kernel_shape": [5, 4], "strides": [2, 2], "pads": [2] * 4, "ceil_mode": 1}
    pooled = g.AveragePool(g.input(2, 2, 12, 4, low=0), count_include_pad=1, **window)
    # The second reference has no DequantizeLinear at this opset.
    weights = g.DequantizeLinear(g.const([[5, -7]], "int8"), g.const(0.004), g.const(0, "int8"))
    graph = GraphToTry(finish(g, [weights, pooled]), frozenset(["pool"]))
    with Evaluator(Options(toolchains=("rknn@2.5.0",))) as evaluator:
        memory, kept = hunt(evaluator, [graph])
    assert (memory.statuses, memory.count("unconfirmed"), kept) == ({"mismatch": 1}, 1, [])
