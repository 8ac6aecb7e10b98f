"""True boxes, from YOLO's text files or COCO's JSON, as shares of the model's input."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from opmatrix.graphs.inputs.images import photo_size, placement
from opmatrix.graphs.inputs.input_files import is_image
from opmatrix.records.case import Array
from opmatrix.records.errors import BadInput
from opmatrix.records.text_files import read_text
from opmatrix.tasks.boxes import within_input
from opmatrix.tasks.kind import Setting
from opmatrix.tasks.label_files import InputFinder, label_file_of_each

# What labelling tools write beside the labels.
CLASS_LIST = "classes.txt"
# A box may stand a little over the photo's edge.
_LARGEST_SHARE = 1.5


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    width: float
    height: float


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: bool | float = False


class _Category(msgspec.Struct):
    id: int
    name: str = ""


class _Coco(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_boxes(setting: Setting, class_count: int | None) -> dict[str, Array]:
    """By input. The score is 1, or 0 for a crowd."""
    labels, files = setting.labels, setting.request.files
    assert labels
    if labels.suffix.lower() == ".json":
        boxes = _from_coco(labels, setting, class_count)
    else:
        paths = label_file_of_each(labels, ".txt", files, others=[CLASS_LIST])
        boxes = {name: _from_yolo(path, class_count) for name, path in paths.items()}
    return {name: _in_input(each, files[name], setting) for name, each in boxes.items()}


def _from_yolo(path: Path, class_count: int | None) -> Array:
    boxes = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        try:
            label, *numbers = map(float, words)
        except ValueError:
            label, numbers = 0, []
        is_shape = len(numbers) == 4 or (len(numbers) >= 6 and not len(numbers) % 2)
        if not (is_shape and label.is_integer() and (np.abs(numbers) <= _LARGEST_SHARE).all()):
            raise BadInput(
                f"{path}:{number}: write a class, then a centre and a size as shares of the "
                "photo, as in 3 0.5 0.5 0.2 0.1"
            )
        if not 0 <= label < (class_count or np.inf):
            raise BadInput(f"{path}:{number}: the model has no class {label:g}")
        points = np.reshape(numbers, (-1, 2))
        if len(points) == 2:  # Any more are a polygon.
            points = points[0] + np.outer([-0.5, 0.5], points[1])
        boxes.append([*points.min(0), *points.max(0), 1, label])
    return np.reshape(boxes, (-1, 6))


def _from_coco(path: Path, setting: Setting, class_count: int | None) -> dict[str, Array]:
    try:
        coco = msgspec.json.decode(read_text(path), type=_Coco, strict=False)
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} is not in COCO's format: {error}") from None
    classes, by_image = _class_numbers(path, coco, setting, class_count), defaultdict(list)
    for each in coco.annotations:
        if each.category_id not in classes:
            raise BadInput(f"{path}: the category {each.category_id} is not listed")
        x, y, width, height = each.bbox
        box = [x, y, x + width, y + height, not each.iscrowd, classes[each.category_id]]
        by_image[each.image_id].append(box)
    if stray := by_image.keys() - {image.id for image in coco.images}:
        raise BadInput(f"{path}: the image {stray.pop()} has a label, but is not listed")
    entries = ((str(path), image.file_name, image) for image in coco.images)
    images = InputFinder(setting.request.files).paired(entries, path)
    if unsized := [name for name, image in images.items() if min(image.width, image.height) <= 0]:
        raise BadInput(f"{path} gives {unsized[0]} no width or no height")
    return {
        name: np.reshape(by_image[image.id], (-1, 6)) / [*[image.width, image.height] * 2, 1, 1]
        for name, image in images.items()
    }


def _class_numbers(
    path: Path, coco: _Coco, setting: Setting, class_count: int | None
) -> Mapping[int, int]:
    """By name where the model's names are known, and else in the order of the ids."""
    names, used = list(setting.class_names), {each.category_id for each in coco.annotations}
    if names and all(each.name in names for each in coco.categories if each.id in used):
        return {each.id: names.index(each.name) for each in coco.categories if each.name in names}
    ids = sorted(each.id for each in coco.categories)
    if class_count and len(ids) == class_count + 1 and ids[0] not in used:
        del ids[0]  # It is the background, or a heading for the others.
    if class_count not in (None, len(ids)):
        raise BadInput(
            f"{path} has {len(ids)} categories, but the model has {class_count} classes; list "
            "their names with --classes FILE"
        )
    return {each: number for number, each in enumerate(ids)}


def _in_input(boxes: Array, file: Path, setting: Setting) -> Array:
    """What a crop cuts away is not there to be found."""
    if is_image(file) and setting.input_size and setting.images.resize != "stretch":
        scale, corner = placement(photo_size(file), setting.input_size, setting.images.resize)
        boxes = boxes * [*scale, *scale, 1, 1] + [*corner, *corner, 0, 0]
    return within_input(boxes)
