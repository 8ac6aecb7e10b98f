from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opmatrix.history.merge import merge_runs
from opmatrix.history.runs import read_run, write_run
from opmatrix.records.errors import BadInput, Exit
from support.results import result, run_of


def shard(index, count, *results, **info):
    return run_of(*results, shards=(index,), shard_count=count, **info)


def merge(*runs):
    return merge_runs({Path(f"run{index}"): run for index, run in enumerate(runs)})


@given(st.lists(st.integers(1, 4), min_size=1, max_size=8), st.integers(0, 8))
def test_shards_in_any_order_number_and_grouping_give_their_cells_once(given_shards, split):
    cells = {index: [result(f"s{index}c{c}") for c in range(index)] for index in range(1, 5)}
    runs = [shard(index, 4, *cells[index], past_opset={"column": 2}) for index in given_shards]
    merged = merge(*runs)
    held = sorted(set(given_shards))
    assert list(merged.results) == [cell for index in held for cell in cells[index]]
    assert merged.gaps == [f"shard {i} of 4 is missing" for i in range(1, 5) if i not in held]
    assert merged.info.past_opset == {"column": 2}
    assert merge(merge(*runs[: split + 1]), *runs[split + 1 :]) == merged


def test_an_unfinished_shard_is_named_and_its_lack_counted():
    merged = merge(shard(1, 2, result("a")), shard(2, 2, result("b"), planned=3, finished=False))
    assert merged.gaps == ["unfinished: 2 of 4 cells have a result"]
    assert merged.info.notices == ("run1 is unfinished.",)


def test_a_second_try_of_a_shard_makes_up_for_the_first():
    killed = shard(1, 1, result("a", "harness-error"), planned=2, finished=False)
    again = shard(1, 1, result("a"), result("b"))
    for merged in (merge(killed, again), merge(again, killed)):
        assert merged.results == again.results
        assert merged.exit_status is Exit.OK


def test_whole_runs_of_other_cells_are_joined():
    merged = merge(run_of(result("a"), plan="x"), run_of(result("a"), result("b"), plan="y"))
    assert (len(merged.results), merged.gaps) == (2, [])


@pytest.mark.parametrize("other", [{"plan": "another", "count": 2}, {"count": 3}])
def test_a_shard_of_another_run_fills_no_gap(other):
    merged = merge(shard(1, 2, result("a")), shard(2, other.pop("count"), result("b"), **other))
    assert len(merged.gaps) == merged.info.shard_count - 2 >= 2
    assert "run1" in " ".join(merged.info.notices)


def test_one_bare_results_file_makes_up_for_no_other():
    assert merge(run_of(result("a"), plan=""), run_of(result("b"), plan="", planned=2)).unfinished


def test_runs_that_contradict_each_other_are_refused():
    with pytest.raises(BadInput, match=r"add-acme\S+ is pass in run0 but crash in run1"):
        merge(run_of(result()), run_of(result(status="crash")))


@pytest.mark.parametrize(
    ("less", "more"),
    [
        (result(status="unsupported", executor="simulated"), result()),
        (result(status="unavailable"), result(status="crash")),
        (result(status="unavailable"), result(status="harness-error")),
        (result(), result(status="crash", flaky=True)),
    ],
)
def test_of_two_results_of_a_cell_the_one_that_says_more_stays(less, more):
    assert merge(run_of(less), run_of(more)).results == (more,)
    assert merge(run_of(more), run_of(less)).results == (more,)


@pytest.fixture
def stored(tmp_path):
    """Two shards on disk; the second holds a crash and its log."""
    crash = result("b", "crash")
    for index, cell in enumerate([result("a" * 300), crash], 1):
        (tmp_path / f"s{index}/logs").mkdir(parents=True)
        write_run(shard(index, 2, cell), tmp_path / f"s{index}")
    (tmp_path / f"s2/logs/{crash.id}.log").write_text("the log")
    return crash


def test_report_merges_results_logs_and_reports(opmatrix, tmp_path, stored):
    done = opmatrix("report", "s1", "s2/results.jsonl", "./s1", "--out", "all")
    assert done.returncode == 1, done.stderr
    assert [cell.case[0] for cell in read_run(tmp_path / "all").results] == ["a", "b"]
    assert (tmp_path / f"all/logs/{stored.id}.log").read_text() == "the log"
    assert 'tests="2" failures="1"' in (tmp_path / "all/junit.xml").read_text()


def test_report_with_a_shard_missing_exits_3_and_says_so_everywhere(opmatrix, tmp_path, stored):
    done = opmatrix("report", "s1", "--out", "all")
    assert done.returncode == 3
    reports = [tmp_path / "all" / name for name in ("summary.md", "junit.xml", "report.html")]
    for text in (done.stdout, *(report.read_text() for report in reports)):
        assert "shard 2 of 2 is missing" in text


def test_report_never_writes_over_a_shards_results(opmatrix, tmp_path, stored):
    results = tmp_path / "s2/results.jsonl"
    results.write_bytes(before := results.read_bytes() + b'{"cut off')
    refused = opmatrix("report", "s1", "s2", "--out", "s2")
    assert (refused.returncode, "another folder" in refused.stderr) == (2, True)
    opmatrix("report", "s2", "--out", "s2")
    assert (tmp_path / "s2/report.html").exists()
    assert (tmp_path / f"s2/logs/{stored.id}.log").exists()
    assert results.read_bytes() == before


def test_report_names_an_out_that_is_no_folder(opmatrix, tmp_path, stored):
    (tmp_path / "file").write_text("mine")
    done = opmatrix("report", "s1", "--out", "file")
    assert (done.returncode, "can't write to file" in done.stderr) == (2, True)
