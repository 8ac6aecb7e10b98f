import numpy as np
import pytest

from opmatrix.engine.references import References
from opmatrix.graphs.storage.files import load_sample
from opmatrix.records.task import TaskRequest
from support.judging import saved_model, saved_sets


@pytest.fixture
def scored(runtime, tmp_path):
    """Scores the outputs `given` of a model whose right outputs are its inputs, `right`."""

    def score(name, right, given=None, labels=None, metadata=None, **request):
        right = np.float32(right)
        shape = ", ".join(map(str, right.shape[1:]))
        text = f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Identity(x) }}"
        if isinstance(labels, str | bytes):
            content, labels = labels, tmp_path / "labels.csv"
            labels.write_bytes(content.encode() if isinstance(content, str) else content)
        sample = load_sample(
            saved_model(tmp_path, text, metadata),
            inputs=saved_sets(tmp_path / "inputs", right),
            task=TaskRequest(name, labels=labels, **request),
        )
        task, given = (
            References(runtime, sample).task,
            right if given is None else np.float32(given),
        )
        rows = zip(sample.given_sets.names, given, right, strict=True)
        return task.score([task.observe(name, [got], [wanted]) for name, got, wanted in rows])

    return score
