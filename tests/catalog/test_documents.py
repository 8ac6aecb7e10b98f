"""Settings, manifests and limits, as people write them."""

import re
import shutil

import onnx
import pytest

from opmatrix.catalog.home import builtin_folder
from opmatrix.catalog.settings.options import Options
from opmatrix.catalog.settings.project import read_options
from opmatrix.catalog.toolchains.finding import find_toolchains
from opmatrix.catalog.toolchains.rules import Rules
from opmatrix.graphs.builder import Graph, finish
from opmatrix.records.column import Column
from opmatrix.records.errors import BadInput

SETTINGS = (
    '# ours\n\ntoolchains = ["rknn"]\ntimeout = 5  # seconds\nmemory = "2G"\nbaseline = "known"\n'
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("opmatrix.toml", SETTINGS),
        ("opmatrix.toml", "\ufeff" + SETTINGS.replace("\n", "\r\n")),
        ("pyproject.toml", "[tool.opmatrix]\n" + SETTINGS),
    ],
)
def test_settings_are_found_above_and_flags_override_them(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    assert read_options({"timeout": 9}, tmp_path / "deep" / "er") == Options(
        toolchains=("rknn",), timeout=9, memory=2 << 30, baseline=str(tmp_path / "known")
    )


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\ntimout = 5", r":2: timout: unknown key; is it timeout"),
        (b'executor = "remote"', r":1: executor: 'remote' is not one of auto, local"),
        (b"no_simulate = 1", r":1: no_simulate: 1 is not true or false"),
        (b"baseline = 1", r":1: baseline: 1 is not a word or a path"),
        (b"force = true", r":1: force: unknown key"),
        (b'# timeout = 1\n\ntimeout = "long"', r":3: timeout: 'long' is not a number"),
        (b'memory = "8"', r":1: memory: 8 MB is too little"),
        (b'memory = "lots"', r":1: memory: 'lots' is not a size"),
        (b"a = 1\nb = = 2", r"line 2"),
        (b"format = 2\nnew = true", r"format 2, and this opmatrix reads up to format 1"),
        ("# é".encode("cp1252"), r" is not UTF-8"),
        (
            b'[target.a.x]\nprecisions = ["int8"]\n[target.a.y]\nprecisions = ["int4"]',
            r"'int4' - at `\$\.target.*\.precisions\[0\]",
        ),
    ],
)
def test_a_mistake_in_the_settings_names_its_place(content, complaint, tmp_path):
    (tmp_path / "opmatrix.toml").write_bytes(content)
    with pytest.raises(BadInput, match=rf"opmatrix\.toml.*{complaint}"):
        read_options({}, tmp_path)


@pytest.mark.parametrize(
    ("file", "old", "new", "key"),
    [
        ("toolchain.toml", 'default_target = "rk3566"', 'default_target = "x"', "default_target"),
        ("toolchain.toml", "locks/2.3.0.txt", "locks/gone.txt", "versions.2.3.0.lock"),
        ("limits.toml", "max(window)", "max(widow)", "rule[0].when"),
        ("limits.toml", "max(window)", "max(window", "rule[0].when"),
        ("limits.toml", "max(window)", "attributes.mdoe", "rule[0].when"),
        ("limits.toml", '["1.x"]', '["0.x"]', "rule[0].versions"),
        ("limits.toml", '["GlobalAveragePool"]', '["GlobalAvgPool"]', "rule[0].operators"),
    ],
)
def test_a_mistake_in_a_toolchain_names_its_file_line_and_key(file, old, new, key, tmp_path):
    path = shutil.copytree(builtin_folder("toolchains") / "rknn", tmp_path / "mine") / file
    text = path.read_text()
    path.write_text(text.replace(old, new))
    line = text[: text.index(old)].count("\n") + 1
    with pytest.raises(BadInput) as raised:
        Rules(find_toolchains(Options(toolchain_dirs=(str(path.parent),)))["mine"])
    assert str(raised.value).startswith(f"{path}:{line}: {key}: ")


def test_a_misspelt_key_deep_in_a_toolchain_is_named(tmp_path):
    path = shutil.copytree(builtin_folder("toolchains") / "rknn", tmp_path / "m") / "toolchain.toml"
    path.write_text(path.read_text().replace('2.3.2.txt", opset', '2.3.2.txt", opsets'))
    with pytest.raises(BadInput, match=r"toolchain\.toml: .*unknown field `opsets`.*versions"):
        find_toolchains(Options(toolchain_dirs=(str(path.parent),)))


def test_a_rule_sees_the_default_of_an_attribute(tmp_path):
    path = shutil.copytree(builtin_folder("toolchains") / "rknn", tmp_path / "mine") / "limits.toml"
    text = re.sub(r"when = .*", 'when = "attributes.axis == -1"', path.read_text())
    path.write_text(text.replace("GlobalAveragePool", "Softmax"))
    rules = Rules(find_toolchains(Options(toolchain_dirs=(str(path.parent),)))["mine"])
    for opset, certain in [(11, []), (13, [True])]:
        g = Graph(opset)
        model = onnx.load_from_string(finish(g, g.Softmax(g.input(2, 3))).model)
        hits = rules.hits(model, Column("mine", "1.x", "rk3566", "fp16"))
        assert [hit.certain for hit in hits] == certain
