"""What CI uploads holds none of the user's weights or inputs, and its bundles no names."""

import io
import json
import shlex
import zipfile

import numpy as np
import onnx
import pytest

from opmatrix.graphs.storage.files import save_sample
from opmatrix.searches.fuzz.folder import read_memory
from opmatrix.searches.reduce.anonymize import anonymous_forms
from support.files import contents
from support.patterns import FAKE, parsed

ON_FAKE = ("-t", "patterns@2", "--toolchain-dir", FAKE)
WEIGHTS = np.float32([0.8125, 0.7310585, 0.4142135])
# The fake refuses the last for its first weight, and the others whatever their values.
BODIES = {
    "window": "falcon_t = AveragePool<kernel_shape = [10, 10]>(falcon_x) "
    "falcon_y = Mul(falcon_t, falcon_w)",
    "custom": "falcon_t = Mul(falcon_x, falcon_w) falcon_y = acme.FalconNet(falcon_t)",
    "divisor": "falcon_t = Relu(falcon_x) falcon_y = Div(falcon_t, falcon_w)",
}


def save_private_model(folder, kind):
    """Returns the bytes that must not get out."""
    numbers = ", ".join(map(repr, WEIGHTS.tolist()))
    sample = parsed(
        "falcon (float[1, 3, 10, 10] falcon_x) => (float[1, 3, ?, ?] falcon_y) "
        f"<float[3, 1, 1] falcon_w = {{{numbers}}}> {{ {BODIES[kind]} }}"
    )
    save_sample(sample, folder / f"falcon_{kind}.onnx")
    np.savez(folder / f"falcon_{kind}.npz", **sample.inputs)
    return [*(each.tobytes() for each in WEIGHTS[1:]), sample.inputs["falcon_x"].tobytes()[:4]]


def unpacked(files):
    for name, content in files.items():
        yield name, content
        if name.endswith((".zip", ".npz")):
            archive = zipfile.ZipFile(io.BytesIO(content))
            yield from unpacked({f"{name}/{n}": archive.read(n) for n in archive.namelist()})


def holders(folder, secrets):
    files = unpacked(contents(folder))
    return [name for name, held in files if any(s in name.encode() + held for s in secrets)]


def test_a_nights_folder_gives_nothing_away(opmatrix, tmp_path):
    secrets = [
        s for kind in ("window", "divisor") for s in save_private_model(tmp_path / "m", kind)
    ]
    done = opmatrix("run", "m", *ON_FAKE, "-n", 0, "--bundles", "--out", "out")
    assert holders(tmp_path / "out", secrets) == []
    assert holders(tmp_path / "out/bundles", [b"falcon"]) == []
    bundles = [zipfile.ZipFile(path) for path in tmp_path.glob("out/bundles/*.zip")]
    empty, full = sorted(bundles, key=lambda bundle: len(bundle.namelist()))
    assert json.loads(full.read("bundle.json"))["reproduced"], done.stderr
    assert empty.namelist() == ["README.md", "bundle.json"]
    assert b"opmatrix bundle MODEL.onnx -t patterns@2" in empty.read("README.md")

    command = done.stderr.partition("This makes the full one: ")[2].splitlines()[0]
    assert opmatrix(*shlex.split(command)[1:]).returncode == 0
    assert WEIGHTS[0].tobytes() in zipfile.ZipFile(tmp_path / "report.zip").read("model.onnx")


def test_a_custom_operators_name_stays_out_of_a_nights_bundles(opmatrix, tmp_path):
    save_private_model(tmp_path / "m", "custom")
    opmatrix("run", "m", *ON_FAKE, "-n", 0, "--bundles", "--out", "out")
    assert len(list(tmp_path.glob("out/bundles/*.zip"))) == 1
    assert holders(tmp_path / "out/bundles", [b"falcon", b"Falcon", b"acme"]) == []


def test_text_in_a_vendors_option_stays_out_of_them_too(opmatrix, tmp_path):
    assert opmatrix("cases", "-k", "gram_matmul.opset13", "--save", "m").returncode == 0
    (tmp_path / "m/gram_matmul.opset13.toml").write_text('options.rknn.custom_string = "falcon"')
    done = opmatrix("run", "m", "-t", "rknn@2.3.2", "-n", 0, "--bundles", "--out", "out")
    assert "Reproduced" in done.stderr
    assert holders(tmp_path / "out/bundles", [b"falcon", b"gram_matmul"]) == []


@pytest.mark.parametrize(("kind", "words"), [("window", "too large"), ("divisor", "no reciprocal")])
def test_a_hunt_near_a_model_gives_nothing_away(opmatrix, own_home, tmp_path, kind, words):
    secrets = save_private_model(tmp_path / "m", kind)
    hunt = ("fuzz", "m", *ON_FAKE, "--seed", 1, "--out", "hunt")

    def finds():
        columns = read_memory(tmp_path / "hunt").columns.values()
        return [each for memory in columns for each in memory.finds if words in each.message]

    for _ in range(30):
        assert opmatrix(*hunt, "--budget", 1, env=own_home).returncode < 2
        if finds():
            break
    done = opmatrix(*hunt, "--budget", 0, "--bundles", env=own_home)
    assert holders(tmp_path / "hunt", [*secrets, b"falcon"]) == []
    is_in_folder = (tmp_path / f"hunt/found/{finds()[0].case}.onnx").exists()
    assert is_in_folder == (kind == "window") != ("It needs your weights" in done.stdout)
    assert ("This makes the full one" in done.stderr) != is_in_folder


def test_numbers_in_a_constants_attribute_and_learned_exponents_are_weights_too():
    exponents = np.linspace(1.1, 2.9, 16, dtype="f4")
    sample = parsed(
        f"""g (float[16] x) => (float[16] y) <float[16] p = {{{str(exponents.tolist())[1:-1]}}}> {{
        c = Constant<value_float = 0.7310585>() t = Mul(x, c) y = Pow(t, p) }}"""
    )
    anonymous = next(anonymous_forms(sample)).model
    onnx.checker.check_model(anonymous)
    assert [w for w in (WEIGHTS[1], *exponents) if w.tobytes() in anonymous] == []
