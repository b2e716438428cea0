"""Pictures of results. Each function takes a sweep's Dataset and returns a Matplotlib Figure.

`of` names a variable or a performance measure. Axes that a picture has no other place for give panels, so
nothing is pooled: choose values with `ds.sel` first.
"""

from mcengine.analysis.plots.line_plots import convergence, curves, tradeoff
from mcengine.analysis.plots.scenario_plots import heatmap, lollipop, nested_loop, zipper

__all__ = ["convergence", "curves", "heatmap", "lollipop", "nested_loop", "tradeoff", "zipper"]
