"""How each output of a model compared with the expected one."""

from typing import Literal

import msgspec

# toolchain: rounding doesn't explain it. precision: the number format can't hold the values.
Cause = Literal["toolchain", "precision"]
# count: an output is missing, or there is one too many.
Difference = Literal["count", "shape", "type", "values"]


class Slices(msgspec.Struct, frozen=True):
    """Some slices of a tensor along one axis, as runs from a first to a last index."""

    axis: int
    runs: tuple[tuple[int, int], ...]


class PartCheck(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Values of an output that are judged together, at their own scale."""

    # None for the whole output, and for values that are scattered over it.
    span: Slices | None = None
    # The largest expected magnitude. `error` and `limit` are shares of it.
    scale: float
    error: float
    limit: float
    # Set where the error is past the plain limit, and within what rounding was measured to cause.
    # `limit` is then that measured allowance, and the error's root mean square has a limit too.
    rms_error: float | None = None
    rms_limit: float | None = None
    cause: Cause | None = None


class OutputCheck(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    # Whether its values were compared. If not, `note` says why.
    compared: bool = False
    # Those of its worst part. For integers and booleans, the share of the values that differ.
    error: float | None = None
    limit: float | None = None
    # The index of the largest difference in that part.
    worst: tuple[int, ...] | None = None
    parts: tuple[PartCheck, ...] = ()
    difference: Difference | None = None
    cause: Cause | None = None
    # The figures that people quote, at their worst over all inputs. They decide nothing.
    cosine: float | None = None
    snr_db: float | None = None
    # Where it looks like class scores, the share of its rows whose best class is the right one.
    top1: float | None = None
    note: str = ""
