"""What every command that evaluates cells can be told."""

from typing import Annotated, Literal

import msgspec

from opmatrix.catalog.manifests import Target
from opmatrix.records.case import Precision


class Options(msgspec.Struct, frozen=True, kw_only=True):
    # "name", "name@version" or "name@latest". Empty for every toolchain.
    toolchains: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    precisions: tuple[Precision | Literal["all"], ...] = ()
    executor: Literal["auto", "local", "docker", "simulated"] = "auto"
    no_simulate: bool = False
    no_cache: bool = False
    # For one cell: seconds, and bytes.
    timeout: Annotated[float, msgspec.Meta(gt=0)] = 120.0
    memory: int = 8 << 30
    # The user's own limits by output name, and under "" the one for all others.
    tolerances: dict[str, float] = {}
    # Absolute paths.
    toolchain_dirs: tuple[str, ...] = ()
    baseline: str | None = None
    # The user's own targets, by toolchain and then name.
    added_targets: dict[str, dict[str, Target]] = {}
