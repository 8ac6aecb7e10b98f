"""Tries the vendor's options for quantisation."""

from opmatrix.catalog.toolchains.vendor_options import with_options
from opmatrix.searches.fix.focus import Focus
from opmatrix.searches.fix.order import is_lost


def run(focus: Focus) -> None:
    search, column, loss = focus.search, focus.result.column, focus.loss
    toolchain = search.evaluator.toolchains[column.toolchain]
    # No calibration helps where the output itself has one scale for parts far apart.
    is_joined = loss and loss.kind == "joined" and not focus.cutter.wiring.after(loss.node)
    if column.precision != "int8" or is_joined:
        return
    for options in toolchain.manifest.tuning.candidates:
        # The user's own options stand, and a version may lack one.
        is_free = column.options.keys().isdisjoint(options)
        if is_free and not with_options(column, toolchain, options).obstacle:
            search.budget.go_on("trying the toolchain's options")
            focus.offer(focus.base.with_options(column.toolchain, options))
        if not is_lost(search.best.verdicts[focus.position]):
            return
