"""What `check --layers` says: the nodes that harm the outputs most, and why."""

from collections.abc import Iterator
from typing import Any

from opmatrix.records.words import node_words
from opmatrix.reports.console import one_line
from opmatrix.reports.model.output_errors import loss_sentence
from opmatrix.searches.shared.layers import LayerErrors

_SHOWN = 10
_SOURCES = {
    "dump": "the toolchain's own dump; a node that it fused is counted with the next",
    "outputs": "one build with every tensor as an output, in which nothing is fused",
    "cuts": "a build of the model up to each node",
}


def layer_lines(errors: LayerErrors) -> Iterator[str]:
    result, shown = errors.result, errors.layers[:_SHOWN]
    if overflow := errors.overflow:
        yield one_line(
            f"The tensor {overflow.tensor!r} of {node_words(overflow.label, overflow.operator)} "
            f"reaches {overflow.largest:.3g}, and is the first to pass the range of fp16."
        )
    if not any(layer.alone for layer in errors.layers):
        yield one_line(
            f"No {'other ' if overflow else ''}node adds any error on {result.column.title()}."
        )
        return
    on_input = f", on {result.worst_input}" if result.worst_input else ""
    yield one_line(f"Where the error grows on {result.column.title()}{on_input}:")
    names = [one_line(node_words(layer.label, layer.operator)) for layer in shown]
    width = max(map(len, ["node", *names]))
    yield f"  {'node':<{width}}  on the outputs  adds alone  built up"
    for name, layer in zip(names, shown, strict=True):
        figures = f"{layer.on_outputs:>14.2g}  {layer.alone:>10.2g}  {layer.built_up:>8.2g}"
        yield f"  {name:<{width}}  {figures}"
    for name, layer in zip(names, shown, strict=True):
        # A cause is no news at a node that does next to no harm.
        if layer.loss and layer.on_outputs >= shown[0].on_outputs / 4:
            yield f"  {loss_sentence(layer.loss, name, result.precision)}"
    yield (
        f"  These are the worst {len(shown)} of {len(errors.layers):,} tensors. Each figure is a "
        "root mean square error, over that of the values."
    )
    yield f"  The values are from {_SOURCES[errors.source]}."


def layers_json(errors: LayerErrors) -> dict[str, Any]:
    layers = [
        {
            "node": layer.label,
            "operator": layer.operator,
            "tensor": layer.tensor,
            "alone": layer.alone,
            "built_up": layer.built_up,
            "on_outputs": layer.on_outputs,
            "cause": layer.loss and layer.loss.kind,
        }
        for layer in errors.layers
    ]
    first = errors.overflow
    overflow = first and {"node": first.label, "tensor": first.tensor, "largest": first.largest}
    source = {"layers_of": errors.result.id, "layers_from": errors.source}
    return {"layers": layers, **source, "overflow": overflow}
