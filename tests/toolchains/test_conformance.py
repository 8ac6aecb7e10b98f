"""What every toolchain folder must do, on every executor. A new folder joins by existing."""

import json
import re

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opmatrix as public
from opmatrix.catalog.home import builtin_folder
from opmatrix.catalog.options import Options
from opmatrix.catalog.toolchains import find_toolchains
from opmatrix.records.observation import Observation, Reading
from support import unruly

TOOLCHAINS = find_toolchains(Options())
FAMILIES = """
from opmatrix import family

@family(opset=[11])
def known_good(g):
    return g.Relu(g.Conv(g.input(1, 4, 8, 8), g.weight(8, 4, 3, 3), pads=[1, 1, 1, 1]))

@family(opset=[11])
def two_in_two_out(g):
    wide, narrow = g.input(1, 8, 6, 6), g.input(1, 4, 6, 6)
    pooled = g.MaxPool(narrow, kernel_shape=[2, 2], strides=[2, 2])
    return g.Conv(wide, g.weight(4, 8, 1, 1)), pooled
"""


@pytest.mark.parametrize("name", TOOLCHAINS)
@pytest.mark.parametrize(
    "executor",
    ["local", pytest.param("docker", marks=pytest.mark.xdist_group("docker")), "simulated"],
)
def test_good_models_pass_or_the_remedy_is_given(name, executor, opmatrix, tmp_path, request):
    toolchain = TOOLCHAINS[name]
    env = request.getfixturevalue("docker_engine").env if executor == "docker" else {}
    (tmp_path / "families.py").write_text(FAMILIES)
    choice = name if executor == "local" else f"{name}@latest"
    flags = ("-t", choice, "--executor", executor, "--no-cache", "-n", 1, "--json")
    done = opmatrix("run", "families.py", *flags, env=env)
    results = json.loads(done.stdout)["results"]
    assert results
    for result in results:
        assert result["executor"] == executor
        source = toolchain.versions[result["version"]]
        if not (toolchain.limits.is_file() if executor == "simulated" else source.lock):
            assert (result["status"], done.returncode) == ("unavailable", 3)
            assert re.search(r"opmatrix toolchains|limits\.toml", result["message"])
            continue
        assert (result["status"], done.returncode) == ("pass", 0), result["message"]
        assert (result["depth"] is None) == (executor == "simulated")


@pytest.mark.parametrize("name", TOOLCHAINS)
def test_locks_are_hashed_and_hold_no_address(name):
    toolchain = TOOLCHAINS[name]
    locks = [toolchain.lock(v) for v, source in toolchain.versions.items() if source.lock]
    extras = toolchain.manifest.extras.values()
    locks += [toolchain.folder / extra.lock for extra in extras if extra.lock]
    conda = [toolchain.folder / extra.conda_lock for extra in extras if extra.conda_lock]
    assert sorted(locks + conda) == sorted(toolchain.folder.glob("locks/*"))
    for text in (lock.read_text() for lock in locks):
        assert text.startswith("# python: 3.")
        assert "://" not in text
        for requirement in text.replace("\\\n", "").splitlines()[1:]:
            assert re.fullmatch(r"[\w.-]+==\S+( +--hash=sha256:\w{64})+", requirement)


LOG_PIECES = st.text(max_size=20) | st.sampled_from(
    [
        *("\n", "E RKNN: ", "D RKNN: [01:02:03.456] 1 Max FLOAT16 CPU ", ">>>>>> start: "),
        *("<<<<<<<< end: ", "Traceback", '  File "', "[UNILOG][FATAL]", "Max:", ":", "ir.Op("),
    ]
)


@pytest.mark.parametrize("name", [name for name in TOOLCHAINS if TOOLCHAINS[name].adapter])
@settings(max_examples=60)
@given(
    text=st.lists(LOG_PIECES, max_size=12).map("".join),
    ending=st.sampled_from(["raised", "refused", "exited", "signal", "timeout"]),
)
def test_an_adapter_reads_any_log(name, text, ending):
    seen = Observation(ending=ending, stage="compile", message=text, log=text)
    assert isinstance(TOOLCHAINS[name].adapter.read(seen, unruly.model()), Reading)


def test_folders_import_only_public_names():
    for folder in map(builtin_folder, ("cases", "toolchains")):
        for path in folder.rglob("*.py"):
            assert not re.search(r"^\s*(from|import) opmatrix\.", path.read_text(), re.M), path


def test_the_public_names_are_these():
    assert public.__all__ == [
        *("CpuNode", "Graph", "Job", "Observation", "Reading", "Unavailable", "Value"),
        *("family", "node_label"),
    ]
    assert all(getattr(public, name) for name in public.__all__)
    assert public.node_label(onnx.helper.make_node("Relu", ["x"], ["y"])) == "Relu:y"


def test_the_harness_names_no_vendor():
    vendors = re.compile(r"rknn|rockchip|\btvm\b|tensorrt|nvidia|vitis|xilinx|rk35", re.IGNORECASE)
    sources = (builtin_folder("cases").parent / "harness").rglob("*.*")
    assert [p for p in sources if p.suffix != ".pyc" and vendors.search(p.read_text())] == []
