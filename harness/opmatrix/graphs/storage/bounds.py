"""The largest models that opmatrix takes. Past these it refuses before it allocates."""

from opmatrix.records.errors import BadInput

GIB = 1 << 30
MAX_GRAPH_BYTES = 2 * GIB  # protobuf's own limit
MAX_WEIGHT_BYTES = 32 * GIB
MAX_INPUT_BYTES = 2 * GIB
MAX_NODES = 200_000
MAX_NESTING = 16
MAX_PIXELS = 120_000_000
MAX_INPUT_SETS = 10_000


def check_input_bytes(size: int) -> None:
    if size > MAX_INPUT_BYTES:
        raise BadInput(
            f"the inputs would take {size // GIB:,} GiB; the limit is {MAX_INPUT_BYTES // GIB} GiB"
        )
