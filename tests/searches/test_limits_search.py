"""The search, against rules whose every value is known."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opmatrix.searches.limits import search as limits_search
from opmatrix.searches.limits.search import LimitSearch, NoOutcome

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def search(rule, low=1, high=1000):
    """The spans as (low, high, period), once all that they claim is found true."""
    asked = []

    def outcome(value):
        answer = rule(value)
        return answer if isinstance(answer, str | NoOutcome) else "fail" if answer else "pass"

    searching = LimitSearch(low, high, lambda value: asked.append(value) or outcome(value))
    spans = searching.run()
    assert len(asked) == len(set(asked))
    assert low <= min(asked) <= max(asked) <= high
    for span in spans:
        for value in range(span.low, min(span.high + 1, span.low + 2000)):
            if value not in span.seen and not isinstance(outcome(value), NoOutcome):
                assert span.predict(value) in (outcome(value), None), value
    return [(span.low, span.high, span.period) for span in spans], searching


def stride_2_width(hw):
    width = (hw + 1) // 2
    return width % 4 and width not in (7, 14)


@settings(seeded, max_examples=40)
@given(st.integers(1, 999))
def test_any_threshold_in_a_thousand_takes_at_most_40_evaluations(last):
    spans, searching = search(lambda value: value > last)
    assert spans == [(1, last, 1), (last + 1, 1000, 1)]
    assert len(searching.tried) <= 40


@seeded
@given(st.integers(-40, 40), st.integers(1, 60), st.data())
def test_a_threshold_in_a_short_range(low, width, data):
    last = data.draw(st.integers(low, low + width - 1))
    spans, _ = search(lambda value: value > last, low, low + width)
    assert spans == [(low, last, 1), (last + 1, low + width, 1)]


def test_a_band_two_faults_and_a_vast_range():
    assert search(lambda v: 300 < v < 500)[0] == [(1, 300, 1), (301, 499, 1), (500, 1000, 1)]
    two = search(lambda v: "crash" if v > 320 else v > 316)[0]
    assert two == [(1, 316, 1), (317, 320, 1), (321, 1000, 1)]
    assert search(lambda v: v > 65535, high=10**9)[0] == [(1, 65535, 1), (65536, 10**9, 1)]


@seeded
@given(
    st.sampled_from([2, 3, 4, 5, 6, 7, 8, 12, 16, 32]), st.booleans(), st.integers(1, 99), st.data()
)
def test_multiples_are_found_whatever_the_spacing_of_the_survey(period, fail, low, data):
    high = low + 9 * period * data.draw(st.integers(1, 20))
    assert search(lambda v: (v % period == 0) == fail, low, high)[0] == [(low, high, period)]


@seeded
@given(st.integers(1, 250), st.integers(48, 900))
def test_a_period_seen_through_a_stride_with_exceptions(low, width):
    assert search(stride_2_width, low, low + width)[0] == [(low, low + width, 8)]


@settings(seeded, max_examples=5)
@given(st.integers(80, 900), st.sampled_from([4, 8]))
def test_a_period_with_a_threshold(last, period):
    edge = last // period * period
    below, _ = search(lambda v: v % period or v > last)
    assert below == [(1, edge, period), (edge + 1, 1000, 1)]
    above, _ = search(lambda v: v % period and v > last)
    assert [span[2] for span in above] == [1, period]
    crash, _ = search(lambda v: "crash" if v > last else stride_2_width(v))
    assert crash == [(1, last, 8), (last + 1, 1000, 1)]


@pytest.mark.parametrize("seed", range(8))
def test_random_faults_get_no_rule(seed):
    spans, _ = search(lambda value: random.Random(value * 100 + seed).random() < 0.35)
    assert {period for _, _, period in spans} == {None}


def test_a_lone_fault_is_no_threshold():
    assert search(lambda value: value == 512)[0] == [(1, 1000, None)]


def test_values_with_no_model_are_stepped_over():
    assert search(lambda v: NoOutcome.NO_MODEL if v % 4 else v > 317)[0] == [
        (4, 316, 1),
        (320, 1000, 1),
    ]
    ends, _ = search(lambda v: v > 316 if 7 <= v <= 800 else NoOutcome.NO_MODEL)
    assert ends == [(7, 316, 1), (317, 800, 1)]


def test_no_verdict_is_never_a_change():
    assert search(lambda v: NoOutcome.NO_VERDICT if 400 < v < 600 else False)[0] == [(1, 1000, 1)]
    hidden, _ = search(lambda v: NoOutcome.NO_VERDICT if 210 < v < 620 else v > 316)
    assert hidden == [(1, 210, 1), (620, 1000, 1)]
    assert search(lambda v: NoOutcome.NO_VERDICT)[0] == []


def test_a_rule_is_not_claimed_when_the_evaluations_run_out(monkeypatch):
    monkeypatch.setattr(limits_search, "MOST_EVALUATIONS", 20)
    spans, searching = search(stride_2_width)
    assert (len(searching.tried), searching.settled) == (20, False)
    assert {period for _, _, period in spans} == {None}
