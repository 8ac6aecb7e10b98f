"""What the built-in suites hold, seen without building a model."""

import itertools
from dataclasses import replace

import pytest

from opmatrix.catalog.cases.finding import find_cases, find_families
from opmatrix.graphs.builder import Graph
from opmatrix.records.case import slug

FAMILIES = find_families()
NIGHTLY = find_cases(suite="nightly")
SMOKE = find_cases(suite="smoke")


def test_the_sizes_of_the_suites():
    assert 40 <= len(SMOKE) <= 60
    assert len(NIGHTLY) >= 1500
    assert len({case.family for case in NIGHTLY}) >= 80
    assert {case.opset for case in NIGHTLY} >= set(range(9, 22))


def test_names_are_distinct_and_serve_as_file_names():
    names = [case.name for case in NIGHTLY]
    assert len({name.lower() for name in names}) == len(names)
    assert [name for name in names if name != slug(name) or len(name) > 120] == []


def test_listing_builds_no_model(monkeypatch):
    monkeypatch.setattr(Graph, "__init__", lambda *_, **__: pytest.fail("a model was built"))
    assert sum(len(family.cases()) for family in FAMILIES.values()) == len(NIGHTLY)


def test_each_family_says_what_it_probes():
    assert [name for name, family in FAMILIES.items() if not family.about.endswith(".")] == []


@pytest.mark.parametrize(
    ("seen_on", "failed", "worked"),
    [
        ("rknn@1.x/rk3566", "global_avg_pool.hw129", "global_avg_pool.hw128"),
        ("tensorrt@7.1/default", "avg_pool_window.side317", "avg_pool_window.side316"),
        ("tvm@nnvm/mali", "conv_stride2.hw300", "conv_stride2.hw224"),
        (
            "vitis-ai@2.5/DPUCZDX8G_ISA1_B4096",
            "depthwise_same.hw32.group3",
            "depthwise_same.hw32.group1",
        ),
        ("rknn@2.2.0/rk3566", "landmark", "landmark.extent_width"),
    ],
)
def test_smoke_holds_each_founding_report_on_both_sides(seen_on, failed, worked):
    held = {case.name: case for case in SMOKE if seen_on in case.seen_on}
    assert {f"{failed}.opset11", f"{failed}.opset13", f"{worked}.opset11"} <= held.keys()
    assert all(case.report.startswith("https://") for case in held.values())


def test_pairwise_sweeps_hold_every_pair_of_their_full_product():
    def pairs(sweep):
        return {
            pair for point in sweep.points() for pair in itertools.combinations(point.items(), 2)
        }

    sweeps = [sweep for family in FAMILIES.values() for sweep in family.sweeps if sweep.pairs]
    assert sweeps
    for sweep in sweeps:
        assert pairs(sweep) == pairs(replace(sweep, pairs=False)), sweep.axes
