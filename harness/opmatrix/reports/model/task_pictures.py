"""The inputs whose decision changed, as pictures with the reference's answer and the chip's."""

import base64
import colorsys
import io
import zlib
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from opmatrix.graphs.inputs.images import input_size, read_photo, resized
from opmatrix.graphs.inputs.input_files import is_image
from opmatrix.records.case import Sample
from opmatrix.records.errors import BadInput
from opmatrix.records.task import ChangedDecision, ShownDecision
from opmatrix.reports.console import one_line

_LONGER_SIDE = 320
_MASK_OPACITY = 140


@dataclass(frozen=True)
class Side:
    whose: str
    words: str
    # A JPEG in base64. Empty where the answer is only words.
    picture: str


@dataclass(frozen=True)
class Figure:
    name: str
    label: str | None
    extent: str | None
    # The input alone, unless the sides draw on it. Empty if it is no photo.
    picture: str
    sides: tuple[Side, ...]


def figure_of(change: ChangedDecision, sample: Sample, toolchain: str) -> Figure:
    answers = {"reference": change.reference, toolchain: change.toolchain}
    photo = _photo(change.input, sample)
    is_drawn = any(each.boxes or each.mask for each in answers.values())

    def side(whose: str, answer: ShownDecision) -> Side:
        picture = _photo(answer.neighbour, sample) if answer.neighbour else None
        if is_drawn:
            picture = _drawn(photo or Image.new("RGB", _picture_size(sample), "grey"), answer)
        return Side(whose, one_line(answer.words) or "nothing", _encoded(picture))

    sides = tuple(side(whose, answer) for whose, answer in answers.items())
    label = change.label and one_line(change.label)
    return Figure(
        one_line(change.input), label, change.extent, _encoded(None if is_drawn else photo), sides
    )


def _picture_size(sample: Sample) -> tuple[int, int]:
    size = input_size(sample.inputs) or (1, 1)
    width, height = (max(round(side * _LONGER_SIDE / max(size)), 1) for side in size)
    return width, height


def _photo(name: str, sample: Sample) -> Image.Image | None:
    """Framed as the model sees it."""
    path = sample.task.files.get(name) if sample.task else None
    if not (path and is_image(path)):
        return None
    try:
        return resized(read_photo(path), _picture_size(sample), sample.images.resize)
    except BadInput:  # It has gone since it was judged.
        return None


def _drawn(photo: Image.Image, answer: ShownDecision) -> Image.Image:
    picture = photo.copy()
    if answer.mask:
        mask = Image.open(io.BytesIO(answer.mask)).resize(photo.size, Image.Resampling.NEAREST)
        palette = [(*_colour(str(each)), _MASK_OPACITY * bool(each)) for each in range(256)]
        overlay = Image.fromarray(np.array(palette, np.uint8)[np.asarray(mask)])
        picture.paste(overlay, mask=overlay)
    pen = ImageDraw.Draw(picture)
    for *corners, score, name in reversed(answer.boxes):
        left, top, right, bottom = np.multiply(corners, photo.size * 2).tolist()
        colour, words = _colour(name), f"{one_line(name)[:30]}: {score:.0%}"
        pen.rectangle((left, top, max(right, left), max(bottom, top)), outline=colour, width=2)
        pen.rectangle(pen.textbbox((left + 2, top + 1), words), fill=colour)
        pen.text((left + 2, top + 1), words, fill="black")
    return picture


def _colour(name: str) -> tuple[int, ...]:
    hue = zlib.crc32(name.encode(errors="replace")) % 360 / 360
    return tuple(round(255 * share) for share in colorsys.hsv_to_rgb(hue, 0.6, 1))


def _encoded(picture: Image.Image | None) -> str:
    if picture is None:
        return ""
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return base64.b64encode(jpeg.getvalue()).decode()
