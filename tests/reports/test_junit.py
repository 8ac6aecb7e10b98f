from xml.dom import minidom

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from junitparser import JUnitXml

from opmatrix.history.merge import merge_runs
from opmatrix.reports.run.files import write_reports
from support.results import result, run_of


def junit(folder, run, shards=None):
    write_reports(run, folder, shards)
    return JUnitXml.fromfile(str(folder / "junit.xml"))


def outcomes(document):
    return [(type(o).__name__, o.type) for suite in document for t in suite for o in t.result]


@pytest.mark.parametrize(
    ("fields", "strict", "expected"),
    [
        ({}, False, None),
        ({"status": "disputed"}, False, None),
        ({"status": "crash"}, False, ("Failure", "crash")),
        ({"status": "crash", "change": "regressed"}, False, ("Failure", "crash")),
        ({"status": "error", "change": "changed"}, False, ("Failure", "error")),
        ({"status": "crash", "change": "expected"}, False, ("Skipped", "pytest.xfail")),
        ({"status": "crash", "change": "flaky", "flaky": True}, True, ("Skipped", "flaky")),
        ({"change": "fixed"}, False, None),
        ({"change": "fixed"}, True, ("Failure", "pass")),
        ({"status": "unavailable"}, False, ("Skipped", "unavailable")),
        ({"status": "harness-error"}, False, ("Error", "harness-error")),
        ({"executor": "simulated"}, False, ("Skipped", "simulated")),
        ({"executor": "simulated", "status": "unsupported"}, False, ("Failure", "unsupported")),
    ],
)
def test_each_result_has_its_outcome(tmp_path, fields, strict, expected):
    document = junit(tmp_path, run_of(result(**fields), strict=strict))
    assert outcomes(document) == ([expected] if expected else [])


def test_each_column_is_a_suite_with_its_own_counts(tmp_path):
    run = run_of(
        result(version="0.9", executor="simulated"),
        result(version="1.10", status="crash", seconds=1.5),
        result("mul", version="1.10", seconds=0.25),
        result(version="1.9", depth="compiled"),
    )
    document = junit(tmp_path, run)
    assert [(s.name, s.tests, s.failures, s.time) for s in document] == [
        ("acme-1.9-npu-fp16", 1, 0, 0),
        ("acme-1.10-npu-fp16", 2, 1, 1.75),
        ("acme-0.9-npu-fp16-simulated", 1, 0, 0),
    ]
    (compiled,) = next(iter(document))
    assert compiled.classname == "acme-1_9-npu-fp16.add"
    assert compiled.system_out == "pass (compiled only)"


def test_a_failure_holds_its_log_and_command(tmp_path):
    fault = result(status="error", message="no \x1b[31m]]>", log="a\0b\n\ufffe")
    ((test,),) = junit(tmp_path, run_of(fault))
    (failure,) = test.result
    assert failure.message == r"error: no \x1b[31m]]>"
    assert fault.command in failure.text
    assert failure.text.endswith("a\\x00b\n\\ufffe")


@settings(max_examples=30)
@given(st.text(st.characters(max_codepoint=0xA0) | st.sampled_from("\ufffe\uffff\U0001f600")))
def test_any_text_gives_well_formed_xml(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("junit")
    fault = result(text, "error", text, message=text, log=text, cpu_nodes=(text,), listed=text)
    write_reports(run_of(fault, result("other", message=text)), folder)
    assert len(minidom.parse(str(folder / "junit.xml")).getElementsByTagName("testcase")) == 2


def test_only_a_merge_is_in_error_for_a_missing_shard(tmp_path):
    shard = run_of(result(), shards=(1,), shard_count=2)
    assert outcomes(junit(tmp_path / "one", shard)) == []
    merged = junit(tmp_path / "all", shard, {tmp_path / "one": shard})
    assert outcomes(merged) == [("Error", "incomplete")]


def test_an_unfinished_run_is_in_error(tmp_path):
    assert outcomes(junit(tmp_path, run_of(result(), planned=2))) == [("Error", "incomplete")]


def test_a_merge_keeps_the_shards_own_tests_and_makes_up_for_a_broken_file(tmp_path):
    shards = {
        tmp_path / name: run_of(result(name), shards=(index,), shard_count=3)
        for index, name in enumerate("abc", 1)
    }
    annotated = junit(tmp_path / "a", shards[tmp_path / "a"])
    ((test,),) = annotated
    test.system_err = "added by the job"
    annotated.write()
    (tmp_path / "b").mkdir()
    (tmp_path / "b/junit.xml").write_text("<testsuites><testsu")
    (suite,) = junit(tmp_path / "all", merge_runs(shards), shards)
    assert [(t.name[0], t.system_err) for t in suite] == [
        ("a", "added by the job"),
        ("b", None),
        ("c", None),
    ]


def test_a_merge_ignores_the_file_of_the_run_before_a_killed_one(tmp_path):
    junit(tmp_path / "a", run_of(result()))
    shards = {tmp_path / "a": run_of(result(status="crash"), finished=False)}
    assert ("Failure", "crash") in outcomes(junit(tmp_path / "all", merge_runs(shards), shards))
