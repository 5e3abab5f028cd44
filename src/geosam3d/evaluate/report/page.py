"""Fills the report's template."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from geosam3d.evaluate.bench import Row
from geosam3d.evaluate.buckets import BUCKETS
from geosam3d.evaluate.report.charts import chart, scaling_chart
from geosam3d.evaluate.summary import grouped

HEADINGS = {
    "iou": "mIoU",
    "blended_iou": "blended",
    "class_iou": "mIoU by class",
    "ap25": "AP25",
    "ap50": "AP50",
    "ap": "AP",
    "iou2d": "2D IoU",
    "view_iou": "2D IoU by view",
    "boundary_f": "boundary F",
    "peak_mb": "peak MB",
    "name": "class",
    "low": "95% from",
    "high": "to",
}
HIGHER = ("iou", "blended_iou", "class_iou", "ap25", "ap50", "ap", "iou2d", "view_iou", "boundary_f")
LOWER = ("leakage", "variance", "disconnected")


def render_page(results: Row, pictures: dict[str, dict[str, list[Row]]]) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"cell": cell, "grouped": grouped, "pivot": pivot, "best": best}
    return templates.get_template("report.html").render(
        results, pictures=pictures, chart=chart, scaling_chart=scaling_chart, headings=HEADINGS, buckets=BUCKETS
    )


def cell(value: object) -> str:
    if isinstance(value, float):
        size = abs(value)
        return f"{value:,.{5 if 0 < size < 0.001 else 4 if size < 0.1 else 3 if size < 10 else 0}f}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def pivot(rows: Sequence[Row], down: str, across: str, measure: str) -> list[Row]:
    """A row for each value of `down`, with `measure` in a column for each value of `across`."""
    return [
        {down: value}
        | {key: some[0][key] for key in ("objects",) if key in some[0]}
        | {row[across]: row[measure] for row in some}
        for (value,), some in grouped(rows, down).items()
    ]


def best(rows: Sequence[Row], column: str) -> float | None:
    values = [row[column] for row in rows if row.get(column) is not None]
    return (max if column in HIGHER else min)(values, default=None) if column in HIGHER + LOWER else None
