"""The plot of `check --layers`."""

from pathlib import Path
from typing import BinaryIO

from matplotlib.figure import Figure

from opmatrix.reports.console import one_line, printable
from opmatrix.searches.shared.layers import LayerErrors

_NAMED = 3
_FLOOR = 1e-7


def save_plot(errors: LayerErrors, path: Path | BinaryIO) -> None:
    ordered = sorted(errors.layers, key=lambda layer: layer.node)
    places = range(len(ordered))
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    axes = figure.subplots()
    alone, built_up, harm = (
        [max(getattr(layer, name), _FLOOR) for layer in ordered]
        for name in ("alone", "built_up", "on_outputs")
    )
    axes.bar(places, alone, color="#b9c7d6", label="what the node adds alone")
    axes.plot(places, built_up, color="#1f4e79", label="what has built up")
    axes.plot(places, harm, ".", color="#c0392b", label="what that alone does to the outputs")
    for rank, layer in enumerate(errors.layers[:_NAMED]):
        place = ordered.index(layer)
        is_right = place > len(ordered) / 2
        axes.annotate(
            one_line(printable(layer.label))[-60:],
            (place, harm[place]),
            xytext=(-12 if is_right else 12, 14 - 12 * rank),
            textcoords="offset points",
            ha="right" if is_right else "left",
            fontsize=8,
            arrowprops={"arrowstyle": "-", "color": "#c0392b", "linewidth": 0.6},
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 1, "alpha": 0.8},
            parse_math=False,
        )
    result = errors.result
    title = f"{result.case} on {result.column.title()} ({result.depth})"
    axes.set_title(one_line(printable(title)), parse_math=False)
    top = max(*alone, *built_up, *harm)
    axes.set(yscale="log", ylim=(max(top / 1e5, _FLOOR / 2), top * 4), xlim=(-1, len(ordered)))
    axes.set(xlabel="tensors, in running order", ylabel="relative error (root mean square)")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)
