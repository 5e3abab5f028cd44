"""Charts as data URLs."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure

from geosam3d.evaluate.bench import Row
from geosam3d.evaluate.clicks import POLICIES
from geosam3d.evaluate.summary import grouped
from geosam3d.propagate.operators import FEATURE_HEAT

# Names come from users, so a dollar sign must not start a formula. The salt makes a chart's bytes repeatable.
STYLE: Any = {
    "text.parse_math": False,
    "svg.hashsalt": "geosam3d",
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
LABELS = {"iou": "IoU", "leakage": "leakage", "disconnected": "disconnected share", "ms": "milliseconds"}
LABELS |= {"seconds": "seconds", "peak_mb": "peak memory of the process, MB"}


def chart(rows: Sequence[Row], x: str, measures: Sequence[str], line: str, panel: str, x_label: str = "") -> str:
    """A column for each value of `panel`, a row for each measure, and a line for each value of `line`.

    The values of `x` are evenly spaced, in the order in which they come.
    """
    panels, names = grouped(rows, panel), list(dict.fromkeys(row[line] for row in rows))
    with rc_context(STYLE):
        size = 1.7 + min(3.3, 10 / len(panels)) * len(panels), 0.5 + 2.1 * len(measures)
        figure = Figure(size, layout="constrained")
        grid = figure.subplots(len(measures), len(panels), squeeze=False, sharey="row")
        for column, ((title,), some) in zip(grid.T, panels.items(), strict=True):
            places = list(dict.fromkeys(row[x] for row in some))
            places = sorted(places, key=POLICIES.index) if set(places) <= set(POLICIES) else places
            column[0].set_title(str(title))
            column[-1].set_xlabel(x_label)
            for axes, measure in zip(column, measures, strict=True):
                for (name,), points in grouped(some, line).items():
                    values = {row[x]: row[measure] for row in points}
                    axes.plot([values.get(place, np.nan) for place in places], **_look(name, names))
                ticks = [f"{each:g}" if isinstance(each, float) else str(each) for each in places]
                axes.set_xticks(range(len(places)), ticks, rotation=45 if len(panels) > 4 else 0)
        for axes, measure in zip(grid[:, 0], measures, strict=True):
            axes.set_ylabel(LABELS[measure])
        return _finished(figure, grid[0, 0])


def scaling_chart(rows: Sequence[Row]) -> str:
    stages = grouped(rows, "stage")
    with rc_context(STYLE):
        figure = Figure((9, 3.2), layout="constrained")
        for axes, measure in zip(figure.subplots(1, 2), ("seconds", "peak_mb"), strict=True):
            for (stage,), some in stages.items():
                look = _look(stage, [name for (name,) in stages])
                axes.loglog([row["gaussians"] for row in some], [row[measure] for row in some], **look)
            axes.set(xlabel="Gaussians", ylabel=LABELS[measure])
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
                axis.set_minor_formatter("")
        axes.set_yscale("linear")
        return _finished(figure, axes)


def _look(name: object, names: Sequence[object]) -> dict[str, Any]:
    at, ours = names.index(name), str(name) in (FEATURE_HEAT, f"solve: {FEATURE_HEAT}")
    style = {"color": "black" if ours else colormaps["tab10"](at % 10), "marker": "osD^v<>PX*h"[at % 11]}
    return style | {"label": str(name), "linewidth": 2.2 if ours else 1, "markersize": 4, "zorder": 2 + ours}


def _finished(figure: Figure, axes: Any) -> str:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format")))
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
