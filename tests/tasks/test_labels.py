"""Labels as people keep them."""

import contextlib
import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from opmatrix.graphs.inputs.images import read_pixels
from opmatrix.records.case import ImageRules
from opmatrix.records.errors import BadInput
from opmatrix.tasks import boxes
from opmatrix.tasks.box_labels import read_boxes
from opmatrix.tasks.label_files import read_table

NAMES = ("a.jpg", "b c.jpg", "deep/é.png")
RIGHT = np.eye(3)[:, None]


@pytest.fixture
def read(tmp_path):
    def read(content, names=NAMES):
        path = tmp_path / "labels.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_table(path, {name: tmp_path / "photos" / name for name in names}).values())

    return read


@pytest.mark.parametrize(
    "content",
    [
        "a.jpg,1\nb c.jpg,2\ndeep/é.png,3",
        "\ufeffMy labels\r\n\r\nfile;label;\r\na.jpg;1;\r\nb c.jpg; 2;\r\n;;\r\ndeep\\é.png;3;\r\n",
        "file\tclass\na\t1\nb c\t2\ne\u0301\t3\n".encode("utf-16"),
        'label,file\n"1","./a.jpg"\n2,photos/b c.jpg\n3,C:\\data\\val\\deep\\é.png\n',
        ",path,label,source\n0,a.jpg,1,web\n1,b c.jpg,2,web\n2,é.png,3,camera\n",
        '# a comment\na.jpg 1\n"b c.jpg" 2\né.png 3\na.jpg 1\n',
    ],
)
def test_a_table_in_any_usual_form_gives_the_same_labels(read, content):
    assert read(content) == ["1", "2", "3"]


@pytest.mark.parametrize(
    "content",
    [
        'a.jpg,"one, two"\nb.jpg,"""so"" it is"\n',
        'a.jpg\tone,\xa0two\nb.jpg\t"so" it is\n',
        'file,text\na.jpg,one, two\nb.jpg,"""so"" it is"\n',
        'a.jpg one, two\nb.jpg "so" it is\n',
    ],
)
def test_a_text_keeps_its_commas_and_quotes(read, content):
    assert read(content, ["a.jpg", "b.jpg"]) == ["one, two", '"so" it is']


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("a.jpg,1\nb c.jpg,2\n", "no label for deep/é.png"),
        (
            "z.jpg,0\na.jpg,1\nb c.jpg,2\né.png,3",
            r"labels\.csv:1: the label of 'z\.jpg' has no input",
        ),
        ("a.jpg,1\nb c.jpg,2\né.png,3\na.jpg,2", r"csv:4: a\.jpg has another label"),
        ("a.jpg,1,2\nb c.jpg,2,3\né.png,3,4", "several columns"),
        ("a.jpg,1\nb c.jpg,2\né.png,3".encode("cp1252"), "not UTF-8"),
        ("a.jpg,1\nb c.jpg,\né.png,3", "no label for b c"),
        ("1\n2\n3\n", "no line has an input's name"),
        ("", "no line has an input's name"),
    ],
)
def test_a_bad_table_is_named(read, content, complaint):
    with pytest.raises(BadInput, match=complaint):
        read(content)


def test_a_name_that_two_folders_hold_needs_its_folder(read):
    assert read("cats/1.jpg,0\ndogs/1.jpg,1", ["cats/1.jpg", "dogs/1.jpg"]) == ["0", "1"]
    with pytest.raises(BadInput, match=r"may be any of cats/1\.jpg, dogs/1\.jpg"):
        read("1.jpg,0", ["cats/1.jpg", "dogs/1.jpg"])


def test_folders_give_their_names(tmp_path):
    files = {name: tmp_path / name for name in ("cats/1.jpg", "dogs/old/1.jpg")}
    for path in files.values():
        path.parent.mkdir(parents=True)
        path.touch()
    assert read_table(tmp_path, files) == {"cats/1.jpg": "cats", "dogs/old/1.jpg": "dogs"}


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("0 1.0 2", None),
        ("ant bee cat", None),
        ("0 90 180", None),
        ("z y x", "z\r\ny\r\nx\r\n"),
        ("z y x", "z \ry\rx\r\r   \r"),
        ("n7 n3 n5", "n7 tench\nn3 shark\nn5 hen"),
    ],
)
def test_a_class_is_a_number_a_listed_name_or_a_place_in_order(scored, tmp_path, labels, classes):
    (tmp_path / "classes.txt").write_text(classes or "")
    table = "".join(f"00{number},{label}\n" for number, label in enumerate(labels.split()))
    task = scored("classify", RIGHT, labels=table, classes=classes and tmp_path / "classes.txt")
    assert task.reference == 100


@pytest.mark.parametrize(
    ("labels", "complaint"),
    [("0 0 3", "'3' of 002.npy is none of the model's 3"), ("a b b", "--classes"), ("0 1 ", "002")],
)
def test_a_label_that_is_no_class_is_named(scored, labels, complaint):
    table = "".join(f"00{number},{label}\n" for number, label in enumerate(labels.split(" ")))
    with pytest.raises(BadInput, match=complaint):
        scored("classify", RIGHT, labels=table)


def setting(labels, files, resize="stretch"):
    request = SimpleNamespace(files=files)
    rules = ImageRules(resize=resize)
    return SimpleNamespace(
        labels=labels, request=request, class_names=[], input_size=(60, 60), images=rules
    )


@pytest.mark.parametrize("resize", ["stretch", "letterbox", "crop"])
def test_a_true_box_moves_with_its_photo(tmp_path, resize):
    photo = np.zeros((100, 200), np.uint8)
    photo[10:60, 20:120] = 255
    Image.fromarray(photo).save(tmp_path / "a.png")
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbf1 0.35 0.35 0.5 0.5 \r\n\r\n")
    (box,) = read_boxes(setting(tmp_path, {"a.png": tmp_path / "a.png"}, resize), 2)["a.png"]
    seen = read_pixels(tmp_path / "a.png", (1, 1, 60, 60), ImageRules(resize=resize))[..., 0]
    rows, columns = np.nonzero(seen > 200)
    white = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(60 * box[:4], white, atol=1.01)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("0 10 20 30 40", "as shares"),
        ("cat .1 .1 .1 .1", "write a class"),
        ("5 .1 .1 .1 .1", "no class 5"),
    ],
)
def test_a_bad_yolo_line_is_named(tmp_path, line, complaint):
    (tmp_path / "a.txt").write_text(f"0 .5 .5 .1 .1\n{line}")
    with pytest.raises(BadInput, match=rf"a\.txt:2: .*{complaint}"):
        read_boxes(setting(tmp_path, {"a.npy": tmp_path / "a.npy"}), 2)


@pytest.mark.parametrize("seed", range(5))
def test_ap_is_that_of_pycocotools(tmp_path, seed):
    """With crowds, twins, wrong classes, a class with no true box, and ids with gaps."""
    rng, ids, truths, found = np.random.default_rng(seed), [1, 4, 7, 9], [], []
    for image in range(30):
        for _ in range(rng.integers(6)):
            box, label = [*rng.uniform(20, 200, 2), *rng.uniform(30, 80, 2)], rng.choice(ids[:3])
            common = {"image_id": image, "category_id": int(label), "bbox": box}
            crowd = int(rng.random() < 0.15)
            truths.append({"id": len(truths) + 1, "iscrowd": crowd, "area": 1, **common})
            for _ in range(rng.integers(3)):
                guess = int(label if rng.random() < 0.8 else rng.choice(ids))
                moved = (box + rng.uniform(-14, 14, 4)).tolist()
                found.append(common | {"category_id": guess, "bbox": moved, "score": rng.random()})
    images = [{"id": n, "file_name": f"{n}.npy", "width": 400, "height": 320} for n in range(30)]
    coco = {"images": images, "annotations": truths, "categories": [{"id": n} for n in ids]}
    (tmp_path / "coco.json").write_text(json.dumps(coco | {"info": {}}))

    def own_boxes(image):
        rows = [
            [
                x / 400,
                y / 320,
                (x + w) / 400,
                (y + h) / 320,
                d["score"],
                ids.index(d["category_id"]),
            ]
            for d in found
            if d["image_id"] == image
            for x, y, w, h in [d["bbox"]]
        ]
        return np.reshape(rows, (-1, 6))

    files = {f"{n}.npy": tmp_path / f"{n}.npy" for n in range(30)}
    labels = read_boxes(setting(tmp_path / "coco.json", files), 4)
    matches = [boxes.match(own_boxes(n), labels[f"{n}.npy"]) for n in range(30)]
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(tmp_path / "coco.json")
        evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    (score,) = boxes.average_precision(matches)(np.ones((1, 30)))
    assert score == pytest.approx(100 * evaluation.stats[1], abs=1e-6)
    assert 10 < score < 90
    # A draw of the bootstrap scores as the drawn inputs would by themselves.
    draw = rng.multinomial(30, np.full(30, 1 / 30))
    drawn = [each for each, count in zip(matches, draw, strict=True) for _ in range(count)]
    assert boxes.average_precision(matches)(draw[None].astype(float)) == pytest.approx(
        boxes.average_precision(drawn)(np.ones((1, 30)))
    )
