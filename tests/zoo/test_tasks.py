"""Real models in int8, judged by their tasks on the real toolkit."""

import json
import random

import pytest
from PIL import Image, ImageDraw, ImageFont

from support import zoo

IN_INT8 = ("-t", "rknn@2.3.2", "--target", "rk3588", "--precision", "int8", "--no-locate", "--json")
FOR_OCR = ("--mean", 127.5, "--std", 127.5, "--inputs", "lines", "--labels", "labels.csv")
WORDS = ["invoice", "Total", "42.50", "EUR", "Street", "open", "Monday", "Gate", "milk", "Paris"]


def check(opmatrix, name, *flags):
    (result,) = json.loads(opmatrix("check", zoo.model(name), *IN_INT8, *flags).stdout)["results"]
    return result["status"], result["task"]


def render_lines(folder, width, count, is_turned=False):
    rng, labels = random.Random(0), []
    (folder / "lines").mkdir()
    for number in range(count):
        text, turns = " ".join(rng.sample(WORDS, 2)), number % 2 if is_turned else 0
        image = Image.new("L", (width, 48), rng.randint(170, 255))
        ImageDraw.Draw(image).text((4, 6), text, rng.randint(0, 90), ImageFont.load_default(26))
        image.rotate(180 * turns).save(folder / "lines" / f"{number}.png")
        labels.append(f"{number}.png,{turns if is_turned else text}\n")
    (folder / "labels.csv").write_text("".join(labels))


def test_the_angle_classifier_keeps_its_classes(opmatrix, tmp_path):
    render_lines(tmp_path, 192, 60, is_turned=True)
    status, task = check(opmatrix, "ocr_cls", "--shape=x=1x3x48x192", *FOR_OCR, "--task=classify")
    assert (status, task["count"], task["score"] > 90) == ("pass", 30, True)


@pytest.mark.slow
def test_the_recogniser_loses_lines(opmatrix, tmp_path):
    render_lines(tmp_path, 320, 40)
    status, task = check(opmatrix, "ocr_rec", "--shape=x=1x3x48x320", *FOR_OCR, "--task=text")
    assert (status, task["reference"] > 40, task["drop"] > 10) == ("mismatch", True, True)


@pytest.mark.slow
def test_yolo_loses_its_fainter_boxes(opmatrix, tmp_path):
    (tmp_path / "photos.txt").write_text("\n".join(str(zoo.photo(each)) for each in zoo.PHOTOS))
    data = ("--shape=images=1x3x320x320", "--inputs", "photos.txt")
    status, task = check(opmatrix, "yolov8n", *data, "--task=detect")
    assert (status, task["labelled"], task["drop"] > 20) == ("mismatch", False, True)


@pytest.mark.slow
def test_the_text_detector_keeps_its_mask(opmatrix):
    data = ("--inputs", zoo.inputs_file("ocr_det"))
    status, task = check(opmatrix, "ocr_det", *data, "--task=segment")
    assert (status, task["labelled"], task["doubt"]) == ("pass", False, None)
