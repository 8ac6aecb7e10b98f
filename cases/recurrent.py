"""LSTM, GRU and RNN."""

from typing import Any

from opmatrix import Graph, Value, family

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def layer(
    g: Graph, op: str, x: Value, hidden: int = 4, bias: bool = True, **more: Any
) -> tuple[Value, ...]:
    """The sequence and the last states, or as many of them as `outputs` asks for."""
    ways = 2 if more.get("direction") == "bidirectional" else 1
    rows = GATES[op] * hidden

    def weights(*shape: int) -> Value:
        return g.const(g.rng.uniform(-1, 1, shape) * (3 / shape[-1]) ** 0.5, "float32")

    w, r = weights(ways, rows, x.shape[-1]), weights(ways, rows, hidden)
    b = weights(ways, 2 * rows) if bias else None
    outputs: int = more.pop("outputs", 3 if op == "LSTM" else 2)
    results: tuple[Value, ...] = g[op](x, w, r, b, hidden_size=hidden, outputs=outputs, **more)
    return results


@family(op=["GRU"], bias=[True, False], suite="smoke")
@family(op=["LSTM", "RNN"], bias=[True, False])
def recurrent_bias(g: Graph, op: str, bias: bool) -> tuple[Value, ...]:
    """A recurrent layer with its optional bias, and without."""
    as_pytorch = {"linear_before_reset": 1} if op == "GRU" else {}
    return layer(g, op, g.input(3, 1, 5), bias=bias, outputs=1, **as_pytorch)


@family(
    op=list(GATES),
    direction=["forward", "reverse", "bidirectional"],
    batch=[1, 3],
    state=[False, True],
    opset=[9, 14],
    pairs=True,
)
def recurrent(g: Graph, op: str, direction: str, batch: int, state: bool) -> tuple[Value, ...]:
    """Each direction, with a batch, and with first states that are fed or left out."""
    x = g.input(4, batch, 5)
    names = ["initial_h", "initial_c"] if op == "LSTM" else ["initial_h"]
    ways = 2 if direction == "bidirectional" else 1
    states: dict[str, Any] = {name: g.input(ways, batch, 4) for name in names if state}
    return layer(g, op, x, direction=direction, **states)


@family(op=["LSTM", "GRU"], steps=[1, 40], hidden=[7, 32])
def recurrent_size(g: Graph, op: str, steps: int, hidden: int) -> tuple[Value, ...]:
    """One step and many, with a hidden size on and off alignment."""
    return layer(g, op, g.input(steps, 1, 8), hidden)


@family(op=["LSTM", "GRU"], option=["activations", "lengths"], opset=[14])
@family(op=["GRU"], option=["clip"], opset=[14])
@family(op=["LSTM"], option=["peepholes"], opset=[14])
def recurrent_option(g: Graph, op: str, option: str) -> tuple[Value, ...]:
    """The attributes and inputs that few models use, and that a toolchain may silently ignore."""
    options: dict[str, dict[str, Any]] = {
        "clip": {"clip": 0.5},
        "activations": {"activations": ["Sigmoid", "Relu", "Relu"][: GATES[op] - 1]},
        "peepholes": {"P": g.rng.uniform(-1, 1, (1, 12))},
    }
    if option == "lengths":
        options[option] = {"sequence_lens": g.const([3, 3], "int32")}
    return layer(g, op, g.input(3, 2, 5, low=-2, high=2), **options[option])


@family(op=["LSTM", "GRU"], direction=["forward", "bidirectional"])
def recurrent_stack(g: Graph, op: str, direction: str) -> Value:
    """Two layers and a classifier, joined as PyTorch exports a text recogniser."""
    y = g.input(6, 1, 8)
    for _ in range(2):
        (sequence,) = layer(g, op, y, 8, direction=direction, outputs=1)
        y = g.Reshape(g.Transpose(sequence, perm=[0, 2, 1, 3]), [0, 0, -1])
    return g.MatMul(y, g.weight(y.shape[-1], 5))


@family(opset=[14])
def gru_layout(g: Graph) -> Value:
    """A GRU with its default `layout` written out."""
    weights = g.weight(1, 24, 3), g.weight(1, 24, 8), g.weight(1, 48)
    return g.GRU(g.input(3, 5, 3), *weights, hidden_size=8, layout=0, linear_before_reset=1)


@family(op=["GRU", "LSTM"])
def recurrent_of_one_unit(g: Graph, op: str) -> Value:
    """A recurrent layer with a hidden size of 1, and its first state as an input."""
    rows, x = 3 if op == "GRU" else 4, g.input(3, 1, 6)
    weights = g.weight(1, rows, 6), g.weight(1, rows, 1), g.weight(1, 2 * rows)
    states = [g.input(1, 1, 1) for _ in range(rows - 2)]
    output: Value = g[op](x, *weights, None, *states, hidden_size=1)
    return output


@family(op=["GRU", "LSTM"], fed=["W", "B"])
def recurrent_fed_weights(g: Graph, op: str, fed: str) -> Value:
    """A recurrent layer whose weights or bias are an input."""
    rows = 12 if op == "GRU" else 16
    shapes = {"W": (1, rows, 5), "R": (1, rows, 4), "B": (1, 2 * rows)}
    x = g.input(3, 1, 5)
    given = [(g.input if name == fed else g.weight)(*shape) for name, shape in shapes.items()]
    output: Value = g[op](x, *given, hidden_size=4, linear_before_reset=1 if op == "GRU" else None)
    return output


@family(opset=[11])
def recurrent_constant_sequence(g: Graph) -> Value:
    """An LSTM over a constant sequence, from states that are inputs."""
    weights = g.weight(1, 12, 12), g.weight(1, 12, 3), g.weight(1, 24)
    states = g.input(1, 10, 3), g.input(1, 10, 3)
    return g.LSTM(g.weight(2, 10, 12), *weights, None, *states, hidden_size=3)


@family(opset=[12])
def input_of_gru_and_product(g: Graph) -> list[Value]:
    """One input that a GRU and a MatMul both read, each in a layout of its own."""
    x, weights = g.input(1, 8, 16), (g.weight(1, 24, 16), g.weight(1, 24, 8), g.weight(1, 48))
    states = g.GRU(x, *weights, None, g.input(1, 8, 8), hidden_size=8, linear_before_reset=1)
    return [g.MatMul(g.input(1, 1, 8), x), states]
