"""What a compiled model costs."""

import msgspec

COST_NAMES = ("artifact_bytes", "cycles", "memory_bytes", "milliseconds")


class Costs(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is not known is left out."""

    artifact_bytes: int | None = None
    cycles: int | None = None
    memory_bytes: int | None = None
    milliseconds: float | None = None
    # The names of those that are the toolchain's estimate, and no measurement.
    estimated: tuple[str, ...] = ()

    @property
    def known(self) -> dict[str, float]:
        values = {name: getattr(self, name) for name in COST_NAMES}
        return {name: value for name, value in values.items() if value is not None}
