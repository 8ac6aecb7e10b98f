"""The history: what it says, and what can't spoil it."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from unittest import mock

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opmatrix.history.baselines import listed_faults, update
from opmatrix.history.comparison import with_change
from opmatrix.history.merge import merge_runs
from opmatrix.history.nights import FILE, History, add_run, read_history
from opmatrix.history.runs import write_run
from opmatrix.history.timelines import Timelines, with_history
from opmatrix.records.drift import Digests
from opmatrix.records.errors import BadInput
from opmatrix.records.run import start_time
from support.results import measured, nights_of, run_of


def timelines(runs):
    history = History()
    for run in runs:
        history.add(run)
    return Timelines(history)


def told(past):
    return {cell: (list(past.changes(n)), past.trend(n)) for cell, n in past.places.items()}


def edited(model, toolchain="t"):
    return Digests(model, "d", toolchain, "o")


cell = st.none() | st.fixed_dictionaries(
    {
        "status": st.sampled_from(["pass", "crash"]),
        "cycles": st.sampled_from([None, 100, 200]),
        "digests": st.sampled_from([edited("a"), edited("b"), edited("a", "u")]),
    }
)


@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=6), st.randoms(use_true_random=False))
def test_neither_the_order_nor_a_second_adding_changes_what_it_says(nights, random):
    runs = nights_of(
        *([measured(n, **c) for n, c in zip("ab", cs, strict=True) if c] for cs in nights)
    )
    shuffled = runs + random.choices(runs, k=3)
    random.shuffle(shuffled)
    past = timelines(shuffled)
    assert len(past.nights) == len(runs)
    assert told(past) == told(timelines(runs))
    for index, name in enumerate("ab"):
        seen = [(run, cs[index]) for run, cs in zip(runs, nights, strict=True) if cs[index]]
        turns = [
            (run.info.started, old["status"], new["status"])
            for (_, old), (run, new) in pairwise(seen)
            if old["status"] != new["status"]
        ]
        changes, _ = told(past).get(measured(name).id, ([], None))
        assert [(c.since, c.before, c.after) for c in changes if c.before != c.after] == turns


def test_a_missing_shard_is_no_change_and_may_come_later(tmp_path):
    first, whole = nights_of(*[[measured("a"), measured("b", s)] for s in ("pass", "crash")])
    starts = whole.info.started, whole.info.started.replace("T00", "T01")
    shards = {
        tmp_path / start: run_of(result, started=start, shards=(number,), shard_count=2)
        for number, (start, result) in enumerate(zip(starts, whole.results, strict=True), 1)
    }
    short = [first, merge_runs(dict(list(shards.items())[:1]))]
    assert not any(changes for changes, _ in told(timelines(short)).values())
    past = timelines([*short, merge_runs(shards), *shards.values()])
    (change,) = past.changes(past.places[whole.results[1].id])
    assert (len(past.nights), change.since, change.after) == (2, starts[0], "crash")


def since_of(tmp_path, *results):
    update(tmp_path, results[:1])
    tonight = with_change(results[-1], listed_faults(tmp_path, results[-1].column)[1])
    for run in nights_of(*results[:-1], tonight):
        run, _ = with_history(run, tmp_path / "history")
    return run.results[0].since


def test_a_harmless_edit_before_an_upgrade_is_not_blamed(tmp_path):
    upgraded = measured(status="crash", version="2.0", digests=edited("new", "u"))
    since = since_of(tmp_path, measured(), measured(digests=edited("new")), upgraded, upgraded)
    assert (since.run[:10], since.commit) == ("2026-01-03", "00000002")
    assert (since.attribution.changed, since.attribution.version) == (("toolchain",), "1.0")


def test_a_creep_is_told_with_its_steps(tmp_path):
    cycles = [1000, 1030, 1000, 1020, 1040, 1060, 1060, 1080]
    since = since_of(tmp_path, *(measured(cycles=n, digests=edited(f"{n}")) for n in cycles))
    assert (since.first_step[:10], since.run[:10], since.steps) == ("2026-01-04", "2026-01-06", 4)
    assert since.attribution.changed == ("model",)


def test_another_operator_on_the_cpu_is_a_change(tmp_path):
    nights = [
        measured(status="fallback", cpu_nodes=(name,), operators_on_cpu=(name,))
        for name in ("Softmax", "Softmax", "Conv")
    ]
    assert since_of(tmp_path, *nights).run[:10] == "2026-01-03"


def test_steps_that_are_too_small_to_tell_add_up():
    past = timelines(nights_of(*(measured(cycles=1000 + 4 * day) for day in range(5))))
    ((move,),) = (change.moves for change in past.changes(0))
    assert (move.old, move.new) == (1000, 1012)


@pytest.mark.parametrize(
    ("nights", "flips"),
    [
        ("pass:a crash:a pass:a", 2),
        ("pass:a crash:b pass:c", None),
        ("pass:a crash:b pass:c crash:d", 3),
        ("pass:a crash:a crash:a", None),
    ],
)
def test_a_fault_that_was_made_and_mended_is_no_flip(nights, flips):
    pairs = (each.split(":") for each in nights.split())
    past = timelines(nights_of(*(measured(status=s, digests=edited(m)) for s, m in pairs)))
    found = past.flipping(0, list(past.changes(0)))
    assert (found and found.flips) == flips


def test_a_prediction_and_our_own_failure_leave_no_mark():
    others = measured(status="crash", executor="simulated"), measured(status="harness-error")
    past = timelines(nights_of(measured(), *others, measured(status="unavailable"), measured()))
    assert past.is_still(0)


def test_a_kill_as_it_is_written_leaves_the_old_one(tmp_path):
    first, second = nights_of(measured(), measured(status="crash"))
    add_run(tmp_path / "h", first)
    before = (tmp_path / "h" / FILE).read_bytes()
    write_run(second, tmp_path / "run")
    script = (
        "import os, pathlib, sys; from opmatrix.history import nights, runs\n"
        "os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
        "nights.add_run(pathlib.Path('h'), runs.read_run(pathlib.Path('run')))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    )
    assert (tmp_path / "h" / FILE).read_bytes() == before
    assert len(add_run(tmp_path / "h", second)[0].nights) == 2
    assert {path.name for path in (tmp_path / "h").iterdir()} <= {FILE, ".lock"}


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda text: text.replace('"format":1', '"format":2'), "this is format 2"),
        (lambda text: text[:-20], "is damaged"),
        (lambda text: text.rpartition('{"id"')[0], "lacks some of its lines"),
        (lambda text: "my own notes", "is no history of opmatrix's"),
    ],
)
def test_a_damaged_or_newer_history_is_refused_and_kept(spoil, complaint, tmp_path):
    (run,) = nights_of(measured())
    add_run(tmp_path, run)
    (tmp_path / FILE).write_text(text := spoil((tmp_path / FILE).read_text()))
    with pytest.raises(BadInput, match=complaint):
        add_run(tmp_path, run)
    assert (tmp_path / FILE).read_text() == text


def test_git_may_give_it_other_line_ends(tmp_path):
    history, _ = add_run(tmp_path, *nights_of(measured(cycles=5)))
    (tmp_path / FILE).write_bytes((tmp_path / FILE).read_bytes().replace(b"\n", b"\r\n"))
    assert read_history(tmp_path) == history


def test_report_adds_a_run_and_history_tells_it(opmatrix, tmp_path):
    crashed = measured(status="crash", digests=edited("new"))
    runs = nights_of([measured(), measured("b")], [crashed, measured("b")])
    for number, run in enumerate(runs):
        write_run(run, tmp_path / f"{number}")
        opmatrix("report", number, "--out", "out", "--history", "h")
    (change,) = json.loads(opmatrix("history", "h", "--json").stdout)["changes"]
    facts = crashed.id, runs[1].info.started, "pass", "crash", ["model"]
    assert tuple(change[key] for key in ("id", "since", "before", "after", "changed")) == facts
    assert "pass -> crash. Only the model changed." in opmatrix("history", "h", "-k", "net").stdout
    assert "since 2026-01-02 00:00, commit 00000001" in (tmp_path / "out/summary.md").read_text()
    assert opmatrix("history", "h", "-k", "nothing").returncode == 2


def test_a_run_with_no_date_keeps_its_results_and_has_no_verdict(tmp_path):
    (run,) = nights_of(measured())
    run, _ = with_history(
        replace(run, info=msgspec.structs.replace(run.info, started="")), tmp_path
    )
    assert (run.exit_status, len(run.results)) == (3, 1)


def test_two_runs_in_one_second_are_two_nights(tmp_path):
    for microsecond in (100_000, 900_000):
        with mock.patch("opmatrix.records.run.datetime") as clock:
            clock.now.return_value = datetime(2026, 1, 1, 0, 0, 0, microsecond, UTC)
            history, _ = add_run(tmp_path, run_of(measured(), started=start_time()))
    assert len(history.nights) == 2
