import pytest

from opmatrix.graphs.builder import Graph, finish
from support.patterns import Recorder, open_fake


@pytest.fixture(scope="module")
def shared():
    with open_fake() as evaluator:
        yield evaluator


@pytest.fixture
def evaluator(shared):
    return Recorder(shared)


@pytest.fixture
def fix(opmatrix, tmp_path):
    def run(build, *flags, opset=13, output="fixed.onnx"):
        g = Graph(opset)
        model = build if isinstance(build, bytes) else finish(g, build(g)).model
        (tmp_path / "model.onnx").write_bytes(model)
        done = opmatrix("fix", "model.onnx", "-o", output, *flags)
        assert (tmp_path / "model.onnx").read_bytes() == model
        assert "Traceback" not in done.stderr
        return done

    return run
