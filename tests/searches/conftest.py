import pytest

from support.patterns import Recorder, open_fake


@pytest.fixture(scope="module")
def shared():
    with open_fake() as evaluator:
        yield evaluator


@pytest.fixture
def evaluator(shared):
    return Recorder(shared)
