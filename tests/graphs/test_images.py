"""Photos and lists of them, as people have them."""

import zlib

import numpy as np
import onnx
import pytest
from PIL import Image

from opmatrix.graphs.inputs import images
from opmatrix.graphs.storage.files import load_sample
from opmatrix.records.case import ImageRules
from opmatrix.records.errors import BadInput

# Red on the left and blue on the right, 8 wide and 4 high.
PIXELS = np.repeat(np.uint8([[[255, 0, 0], [0, 0, 255]]]), 4, axis=1).repeat(4, axis=0)
NCHW = PIXELS.transpose(2, 0, 1)[None] / np.float32(255)


@pytest.fixture
def load(tmp_path):
    def load(name, shape="1, 3, 4, 8", element="float", **rules):
        text = f"g ({element}[{shape}] x) => ({element}[{shape}] y) {{ y = Identity(x) }}"
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {text}')
        onnx.save(model, tmp_path / "m.onnx")
        return load_sample(tmp_path / "m.onnx", inputs=tmp_path / name, images=ImageRules(**rules))

    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    return load


@pytest.mark.parametrize(
    ("name", "mode"), [("b.PNG", "RGB"), ("b.png", "RGBA"), ("b.gif", "P"), ("b.tiff", "CMYK")]
)
def test_any_mode_gives_the_same_tensor(load, tmp_path, name, mode):
    Image.fromarray(PIXELS).convert(mode).save(tmp_path / name)
    np.testing.assert_array_equal(load(name).inputs["x"], NCHW)


def test_a_jpeg_is_turned_by_its_tag(load, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = Image.fromarray(PIXELS).transpose(Image.Transpose.ROTATE_90)
    turned.save(tmp_path / "b.JPG", exif=exif, quality=100, subsampling=0)
    np.testing.assert_allclose(load("b.JPG").inputs["x"], NCHW, atol=0.03)


@pytest.mark.parametrize(("dtype", "grey"), [(np.uint8, 51), (np.uint16, 51 * 257)])
def test_grey_of_8_and_16_bits(load, tmp_path, dtype, grey):
    Image.fromarray(np.full((4, 8), grey, dtype)).save(tmp_path / "b.png")
    for shape in ("1, 3, 4, 8", "1, 1, 4, 8"):
        np.testing.assert_allclose(load("b.png", shape).inputs["x"], 0.2)


def test_floats_from_0_to_1_are_read_as_such(load, tmp_path):
    Image.fromarray(np.full((4, 8), 0.2, np.float32)).save(tmp_path / "b.tiff")
    np.testing.assert_allclose(load("b.tiff").inputs["x"], 0.2)


def deep_colour_png(value):
    """Pillow writes none."""

    def chunk(kind, data):
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    rows = (b"\0" + value.to_bytes(2) * 3 * 8) * 4
    head = chunk(b"IHDR", (8).to_bytes(4) + (4).to_bytes(4) + bytes([16, 2, 0, 0, 0]))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("b.tiff", np.float32(200), "floats that are not from 0 to 1"),
        ("b.tiff", np.float32("nan"), "floats that are not from 0 to 1"),
        ("b.tiff", np.int32(100), "32-bit integers"),
        ("b.png", np.uint16(1023), "16 bits but uses 1.6%"),
        ("b.tiff", np.uint16(4095), "16 bits but uses 6.2%"),
    ],
)
def test_an_image_with_no_known_white_is_refused(load, tmp_path, name, value, complaint):
    Image.fromarray(np.full((4, 8), value)).save(tmp_path / name)
    with pytest.raises(BadInput, match=complaint):
        load(name)


def test_colours_of_16_bits_must_fill_their_range_too(load, tmp_path):
    (tmp_path / "full.png").write_bytes(deep_colour_png(51 * 257))
    np.testing.assert_allclose(load("full.png").inputs["x"], 0.2)
    (tmp_path / "shallow.png").write_bytes(deep_colour_png(1023))
    with pytest.raises(BadInput, match="10 or 12 bits"):
        load("shallow.png")


@pytest.mark.parametrize(
    ("rules", "red"),
    [
        ({"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}, 0.515 / 0.229),
        ({"mean": (0.485, 0.456, 0.406)}, 0.515),
        ({"mean": (0.5,), "std": (1,)}, 0.5),
        ({"std": (0.5,)}, 2),
        ({"std": (1,)}, 255),
        ({"mean": (-1, -1, -1), "std": (1,)}, 256),
    ],
)
def test_figures_under_one_are_for_pixels_from_0_to_1(load, rules, red):
    assert load("a.png", **rules).inputs["x"][0, 0, 0, 0] == pytest.approx(red)


def test_linked_folders_are_followed_but_not_in_a_circle(load, tmp_path):
    for folder in ("photos", "elsewhere"):
        (tmp_path / folder).mkdir()
        Image.fromarray(PIXELS).save(tmp_path / folder / "a.png")
    (tmp_path / "photos/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "photos")
    assert load("photos").all_input_sets.names == ("a.png", "more/a.png")


def test_layouts_channels_and_normalizing(load):
    np.testing.assert_array_equal(load("a.png", "1, 4, 8, 3", "uint8").inputs["x"], PIXELS[None])
    np.testing.assert_array_equal(load("a.png", channels="bgr").inputs["x"], NCHW[:, ::-1])
    normalized = load("a.png", mean=(55, 0, 5), std=(100,)).inputs["x"]
    assert normalized[0, :, 0, 0].tolist() == pytest.approx([2, 0, -0.05])


def test_ways_to_resize(load):
    boxed = load("a.png", "1, 8, 8, 3", "uint8", resize="letterbox").inputs["x"][0]
    assert (boxed[[0, 1, 6, 7]] == 114).all()
    np.testing.assert_array_equal(boxed[2:6], PIXELS)
    cropped = load("a.png", "1, 3, 4, 4", resize="crop").inputs["x"]
    np.testing.assert_array_equal(cropped, NCHW[..., 2:6])


def test_a_folder_gives_its_photos_and_nothing_else(load, tmp_path):
    (tmp_path / "photos/cats").mkdir(parents=True)
    for name in ("b.PNG", "cats/a.png"):
        Image.fromarray(PIXELS).save(tmp_path / "photos" / name)
    for stray in (".DS_Store", "._b.PNG", "b.txt", "labels.json", "Thumbs.db"):
        (tmp_path / "photos" / stray).write_text("0 0.5 0.5")
    sample = load("photos")
    assert sample.all_input_sets.names == sample.given_calibration.names == ("b.PNG", "cats/a.png")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_as_windows_writes_it(load, tmp_path, encoding):
    (tmp_path / "lists/my photos").mkdir(parents=True)
    Image.fromarray(PIXELS).save(tmp_path / "lists/my photos/b.png")
    lines = ".\\my photos\\b.png \r\n\r\n../a.png\r\n"
    (tmp_path / "lists/dataset.txt").write_bytes(lines.encode(encoding))
    sets = load("lists/dataset.txt").all_input_sets
    np.testing.assert_array_equal([sets.load(0)["x"], sets.load(1)["x"]], [NCHW, NCHW])


@pytest.mark.parametrize(
    ("name", "more", "complaint"),
    [
        ("photos", {}, r"broken\.png can't be read as an image"),
        ("dataset.txt", {}, r"dataset\.txt:2: gone\.png is no file"),
        ("empty", {}, "holds no image"),
        ("a.png", {"shape": "1, 40"}, "is not one's"),
        ("a.png", {"shape": "1, 3, h, w"}, "--shape x=1x3x224x224"),
        ("a.png", {"mean": (1, 2)}, "mean has 2 values"),
        ("a.png", {"mean": (0.485,), "std": (58.4,)}, "both for pixels of 0 to 255"),
        ("a.png", {"mean": (123.7,), "std": (0.017,)}, "both for pixels of 0 to 255"),
        ("a.png", {"std": (0,)}, "must not be 0"),
    ],
)
def test_bad_data_is_named(load, tmp_path, name, more, complaint):
    for folder in ("photos", "empty"):
        (tmp_path / folder).mkdir()
    (tmp_path / "photos/a.png").write_bytes((tmp_path / "a.png").read_bytes())
    (tmp_path / "photos/broken.png").write_bytes((tmp_path / "a.png").read_bytes()[:50])
    (tmp_path / "dataset.txt").write_text("a.png\ngone.png\n")
    with pytest.raises(BadInput, match=complaint):
        load(name, **more)


def test_too_many_pixels_are_refused_before_they_are_decoded(load, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 31)
    monkeypatch.setattr(images.ImageOps, "exif_transpose", None)
    with pytest.raises(BadInput, match="pixels, the limit"):
        load("a.png")
