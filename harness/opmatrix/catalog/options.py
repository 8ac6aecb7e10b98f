"""What every command that evaluates cells can be told."""

from typing import Annotated, Any, Literal

import msgspec

from opmatrix.catalog.devices import Device
from opmatrix.catalog.manifests import Target
from opmatrix.records.column import Precision

# The fields of `ModelSettings` that name a file or a folder.
DATA_PATHS = ("inputs", "calibration", "labels", "classes")


class ModelSettings(msgspec.Struct, frozen=True, kw_only=True):
    """What the flags or a MODEL.toml say about a model's data. None stands for the default."""

    shapes: dict[str, tuple[int, ...]] = {}
    inputs: str | None = None
    calibration: str | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    channels: Literal["rgb", "bgr"] | None = None
    resize: Literal["stretch", "letterbox", "crop"] | None = None
    # A built-in task, a name from the settings, or FILE.py:NAME.
    task: str | None = None
    labels: str | None = None
    classes: str | None = None
    max_drop: float | None = None
    # By its name in the settings, a function as FILE.py:NAME.
    named_tasks: dict[str, str] = {}
    # By output name, and under "" the one for all others.
    tolerances: dict[str, float] = {}
    # By toolchain. Only a file has them: those of the flags are `Options.vendor_options`.
    options: dict[str, dict[str, Any]] = {}

    @property
    def needs_a_file(self) -> bool:
        """Whether it says anything that a family's case, with inputs of its own, can't take."""
        return msgspec.structs.replace(self, tolerances={}, named_tasks={}) != ModelSettings()


class Options(msgspec.Struct, frozen=True, kw_only=True):
    # "name", "name@version" or "name@latest". Empty for every toolchain.
    toolchains: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    precisions: tuple[Precision | Literal["all"], ...] = ()
    # As `--device` names them, and those that the settings describe.
    devices: tuple[str, ...] = ()
    named_devices: dict[str, Device] = {}
    executor: Literal["auto", "local", "docker", "simulated"] = "auto"
    no_simulate: bool = False
    no_cache: bool = False
    force: bool = False
    # For one cell: seconds, and bytes.
    timeout: Annotated[float, msgspec.Meta(gt=0)] = 120.0
    memory: int = 8 << 30
    model: ModelSettings = ModelSettings()
    vendor_options: dict[str, Any] = {}
    # By the name of a cost, the share by which it may grow before `diff` calls that a regression.
    cost_limits: dict[str, float] = {}
    # Absolute paths.
    artifacts: str | None = None
    outputs: str | None = None
    toolchain_dirs: tuple[str, ...] = ()
    baseline: str | None = None
    # The user's own targets, by toolchain and then name.
    added_targets: dict[str, dict[str, Target]] = {}
