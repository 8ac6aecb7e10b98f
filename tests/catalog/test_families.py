import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opmatrix import family
from opmatrix.catalog.cases.finding import find_families
from opmatrix.records.errors import BadInput


def relu(g, size=4, a=0, b=0, c=0, d=0):
    """What it probes.

    More words.
    """
    return g.Relu(g.input(size))


def names(made):
    return [case.name for case in made.cases()]


def pairs_in(rows):
    return {pair for row in rows for pair in itertools.combinations(enumerate(row), 2)}


def test_each_combination_is_a_case_named_by_its_values():
    assert names(family(size=[1, 2], opset=[11, 13])(relu)) == [
        "relu.size1.opset11",
        "relu.size1.opset13",
        "relu.size2.opset11",
        "relu.size2.opset13",
    ]


@pytest.mark.parametrize(
    ("value", "spelled"),
    [
        (-1, "a-1"),
        (0.5, "a0.5"),
        (True, "a1"),
        (None, "a_none"),
        ((3, 4), "a3x4"),
        ((), "a_empty"),
        ("SAME_UPPER", "a_SAME_UPPER"),
        ("i,j->k /", "a_i_j-_k__"),
        (np.int64(7), "a7"),
    ],
)
def test_a_name_holds_only_what_pytest_and_a_shell_take(value, spelled):
    assert names(family(a=[value])(relu)) == [f"relu.{spelled}.opset13"]


def test_the_order_of_keywords_is_no_part_of_a_name():
    assert names(family(b=[2], a=[1])(relu)) == ["relu.a1.b2.opset13"]


def test_adding_values_keeps_every_case_and_its_data():
    before = family(size=[3, 8], a=[0])(relu)
    wider = family(size=[1, 3, 5, 8], a=[1, 0], opset=[9, 13])(relu)
    after = {case.name: case for case in family(b=[1])(wider).cases()}
    for case in before.cases():
        old, new = case.load(), after[case.name].load()
        assert old.model == new.model
        assert np.array_equal(old.inputs["x0"], new.inputs["x0"])


def test_stacked_lines_add_up_and_share_a_case():
    nightly = family(size=[2, 3], report="https://example.org/1")(relu)
    made = family(size=[1, 2], suite="smoke", seen_on="tool@1/chip")(nightly)
    assert [(c.params["size"], sorted(c.suites), sorted(c.seen_on)) for c in made.cases()] == [
        (1, ["nightly", "smoke"], ["tool@1/chip"]),
        (2, ["nightly", "smoke"], ["tool@1/chip"]),
        (3, ["nightly"], []),
    ]
    about = {(case.about, case.report) for case in made.cases()}
    assert about == {("What it probes.", "https://example.org/1")}


def test_where_drops_combinations():
    made = family(a=[1, 2], opset=[9, 13], where=lambda a, opset: a == 1 or opset > 9)(relu)
    assert names(made) == ["relu.a1.opset9", "relu.a1.opset13", "relu.a2.opset13"]


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    sizes=st.tuples(*[st.integers(1, 4)] * 4),
    banned=st.sets(st.tuples(*[st.integers(0, 3)] * 3), max_size=30),
)
def test_pairs_hold_every_pair_that_the_full_product_does(sizes, banned):
    def rows(pairs):
        axes = dict(zip("abcd", map(range, sizes), strict=True))
        made = family(where=lambda a, b, d: (a, b, d) not in banned, pairs=pairs, **axes)(relu)
        return {tuple(case.params.values()) for case in made.cases()}

    chosen, full = rows(pairs=True), rows(pairs=False)
    assert chosen <= full
    assert pairs_in(chosen) == pairs_in(full)


def test_pairs_never_walk_the_full_product():
    def wide(g, a, b, c, d, e, f, h, i, j, k, m, n):
        raise NotImplementedError

    axes = dict.fromkeys("abcdefhijkmn", range(6))
    made = family(pairs=True, where=lambda a, b: a != b, **axes)(wide)
    rows = [tuple(case.params.values())[:-1] for case in made.cases()]
    assert len(pairs_in(rows)) == 66 * 36 - 6
    assert len(rows) < 150


def test_a_family_that_raises_does_so_only_when_loaded_and_names_its_line():
    @family(size=[0])
    def broken(g, size):
        return 1 / size

    (case,) = broken.cases()
    line = broken.build.__code__.co_firstlineno + 2
    with pytest.raises(
        BadInput, match=rf"broken.size0.opset13: .*families.py:{line}: ZeroDivision"
    ):
        case.load()


@pytest.mark.parametrize(
    ("keywords", "build", "cause"),
    [
        ({"size": 3}, relu, r"size=\[3\]"),
        ({"a": "text"}, relu, "must be a list"),
        ({"a": {"x", "y"}}, relu, "a set's order"),
        ({"size": []}, relu, "size has no values"),
        ({"opset": ["13"]}, relu, "an opset is a whole number"),
        ({"sise": [3]}, relu, "no parameter sise"),
        ({"size": [3]}, lambda g, **any_name: None, "no parameter size"),
        ({}, lambda g, size: None, "missing a required argument: 'size'"),
        ({"where": lambda depth: True}, relu, "`where` names depth"),
        ({"a": [object()]}, relu, "a value must be a number"),
        ({"a": ["x y", "x_y"]}, relu, "share the name"),
    ],
)
def test_a_mistake_is_named(keywords, build, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        family(**keywords)(build).cases()


def test_threads_that_ask_for_a_file_at_once_all_get_its_families(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\nfrom opmatrix import family\ntime.sleep(0.2)\n"
        "@family()\ndef late(g): return g.Relu(g.input(2))\n"
    )
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(find_families, [[tmp_path]] * 4))
    assert [list(each) for each in found] == [["late"]] * 4
