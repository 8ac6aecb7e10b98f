import io
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opmatrix.executors.guest import wire

names = st.from_regex(r"[a-z0-9]{1,5}(/[a-z]{1,3})?", fullmatch=True)
bodies = st.dictionaries(st.text(), st.integers() | st.text() | st.lists(st.none()), max_size=4)
file_sets = st.dictionaries(names, st.binary(max_size=40), max_size=4)


def encoded(body, files):
    stream = io.BytesIO()
    wire.send(stream, body, files)
    return stream.getvalue()


@given(bodies, file_sets)
def test_a_message_arrives_as_it_was_sent(body, files):
    assert wire.receive(io.BytesIO(encoded(body, files))) == (body, files)


@given(bodies, file_sets, st.data())
def test_a_message_cut_short_is_refused(body, files, data):
    whole = encoded(body, files)
    with pytest.raises(wire.WireError):
        wire.receive(io.BytesIO(whole[: data.draw(st.integers(0, len(whole) - 1))]))


@given(bodies, file_sets, st.data())
def test_damage_gives_a_message_or_a_wire_error(body, files, data):
    damaged = bytearray(encoded(body, files))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        body, files = wire.receive(io.BytesIO(damaged))
    except wire.WireError:
        return
    assert isinstance(body, dict)
    assert all(isinstance(content, bytes) for content in files.values())


@pytest.mark.parametrize("name", ["../out", "/absolute", "a/../../out", ""])
def test_a_file_stays_in_its_folder(name, tmp_path):
    with pytest.raises(wire.WireError):
        wire.receive(io.BytesIO(encoded({}, {name: b"x"})), str(tmp_path / "inside"))


def test_the_host_imports_nothing_that_only_linux_has():
    program = """
import importlib, pkgutil, sys, opmatrix
for module in pkgutil.walk_packages(opmatrix.__path__, "opmatrix."):
    if ".guest." not in module.name and "__main__" not in module.name:
        importlib.import_module(module.name)
print(*sorted(name for name in sys.modules if ".guest." in name))
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    imported = [name.rpartition(".")[2] for name in done.stdout.split()]
    assert imported == ["job", "script_job", "wire"]
