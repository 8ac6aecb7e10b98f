import os
import subprocess
import sys
from contextlib import ExitStack

import platformdirs
import pytest
from hypothesis import settings

from opmatrix.catalog.home import cache_folder
from opmatrix.catalog.settings.options import Options
from opmatrix.engine.evaluator import Evaluator
from opmatrix.executors.runtime import Runtime
from opmatrix.records.observation import Limits

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session", autouse=True)
def apart_from_the_user():
    """The tests keep environments of their own, and talk only to an engine that they started."""
    os.environ.setdefault("OPMATRIX_HOME", platformdirs.user_cache_dir("opmatrix-tests"))
    os.environ["DOCKER_HOST"] = f"unix://{cache_folder()}/no-engine.sock"


@pytest.fixture(scope="session")
def docker_engine():
    from support.docker_engine import Engine

    engine = Engine()
    yield engine
    engine.close()


@pytest.fixture
def own_home(tmp_path):
    """Variables for a home with no cached results, and for folders that show what a run left."""
    for name in ("home", "state", "scratch"):
        (tmp_path / name).mkdir()
    shared = cache_folder() / "environments"
    shared.mkdir(parents=True, exist_ok=True)
    (tmp_path / "home" / "environments").symlink_to(shared)
    return {
        "OPMATRIX_HOME": tmp_path / "home",
        "UNRULY_STATE": tmp_path / "state",
        "TMPDIR": tmp_path / "scratch",
    }


@pytest.fixture
def home_of_more_vendors():
    """Once installed, they would join every test's run that names no toolchain."""
    return {"OPMATRIX_HOME": cache_folder() / "more-vendors"}


@pytest.fixture
def opmatrix(tmp_path):
    """Runs the real command, in an empty folder."""

    def run(*args, cwd=None, env=None):
        return subprocess.run(
            [sys.executable, "-m", "opmatrix", *map(str, args)],
            cwd=cwd or tmp_path,
            env={**os.environ, "COLUMNS": "120", **{k: str(v) for k, v in (env or {}).items()}},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=900,
        )

    return run


@pytest.fixture
def evaluator_for():
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Evaluator(Options(**options)))


@pytest.fixture(scope="module")
def runtime():
    runtime = Runtime(Limits(60, 8 << 30))
    yield runtime
    runtime.close()
