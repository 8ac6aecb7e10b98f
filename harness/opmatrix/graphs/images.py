"""Turns a photo into a model's input."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from opmatrix.graphs.bounds import MAX_PIXELS
from opmatrix.graphs.lfs import refuse_lfs_pointer
from opmatrix.records.case import Array, ImageRules
from opmatrix.records.errors import BadInput

_CHANNEL_COUNTS = (1, 3, 4)
# The grey that YOLO's own tools pad with.
_LETTERBOX_GREY = 114


def image_layout(shape: tuple[int | None, ...]) -> tuple[int, int, int] | None:
    """The axes of the channels, the height and the width. None if it is no shape of an image."""
    if len(shape) not in (3, 4):
        return None
    first = len(shape) - 3
    # Four channels are rare, so a side of 4 is a side if the other end can hold the channels.
    if shape[first] in (1, 3) or (shape[first] == 4 and shape[-1] not in _CHANNEL_COUNTS):
        return first, first + 1, first + 2
    return (first + 2, first, first + 1) if shape[-1] in _CHANNEL_COUNTS else None


def read_image(
    path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], rules: ImageRules
) -> Array:
    layout = image_layout(shape)
    if layout is None or 0 in shape:
        raise BadInput(f"{path} is an image, but the input's shape {list(shape)} is not one's")
    channels, height, width = (shape[axis] for axis in layout)
    picture = _resized(_decoded(path, channels), (width, height), rules.resize)
    pixels = np.asarray(picture, np.float32).reshape(height, width, channels)
    if rules.channels == "bgr" and channels > 1:
        pixels = pixels[..., [2, 1, 0, *range(3, channels)]]
    # An input of integers takes the pixels as they are.
    std = rules.std or ((255.0,) if dtype.kind == "f" else (1.0,))
    for name, numbers in (("mean", rules.mean), ("std", std)):
        if len(numbers) not in (1, channels):
            raise BadInput(
                f"{name} has {len(numbers)} values, but the input has {channels} channels"
            )
    if not (np.isfinite([*rules.mean, *std]).all() and all(std)):
        raise BadInput("mean and std must be finite numbers, and std must not be 0")
    values = (pixels - np.array(rules.mean, np.float32)) / np.array(std, np.float32)
    if dtype.kind in "iu":
        values = values.round()
        if values.min() < np.iinfo(dtype).min or values.max() > np.iinfo(dtype).max:
            raise BadInput(
                f"{path}: with this mean and std its values don't fit the input's {dtype}"
            )
    if layout[0] < layout[1]:
        values = values.transpose(2, 0, 1)
    # Every row of a batch gets the image.
    return np.ascontiguousarray(np.broadcast_to(values, shape), dtype)


def _decoded(path: Path, channels: int) -> Image.Image:
    too_large = BadInput(f"{path} has more than {MAX_PIXELS // 10**6} million pixels, the limit")
    try:
        refuse_lfs_pointer(path, str(path))
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            if file.width * file.height > MAX_PIXELS:
                raise too_large
            picture = ImageOps.exif_transpose(file)
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError) as error:
        reason = (
            getattr(error, "strerror", None) or "it is damaged, cut short or of an unknown kind"
        )
        raise BadInput(f"{path} can't be read as an image: {reason}") from None
    if picture.mode.startswith("I"):  # Pillow would clip 16 bits to 8, and not scale them.
        picture = Image.fromarray((np.asarray(picture) / 257).round().clip(0, 255).astype(np.uint8))
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
    return picture.convert({1: "L", 3: "RGB", 4: "RGBA"}[channels])


def _resized(picture: Image.Image, size: tuple[int, int], how: str) -> Image.Image:
    smooth = Image.Resampling.BILINEAR
    if how == "crop":
        return ImageOps.fit(picture, size, smooth)
    if how == "stretch":
        return picture.resize(size, smooth)
    scale = min(wanted / own for wanted, own in zip(size, picture.size, strict=True))
    width, height = (max(round(own * scale), 1) for own in picture.size)
    boxed = Image.new(picture.mode, size, (_LETTERBOX_GREY,) * len(picture.mode))
    corner = (size[0] - width) // 2, (size[1] - height) // 2
    boxed.paste(picture.resize((width, height), smooth), corner)
    return boxed
