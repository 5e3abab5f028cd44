"""Rows of a spreadsheet that a misspelt source may have parted from their capture.

Such a row becomes a job of its own, and its capture would go on as if the object had left the manifest.
"""

import os
from difflib import SequenceMatcher

from geosam3d.batch.ledger import Ledger
from geosam3d.batch.order import Order

ALIKE = 0.8  # the share of their letters that two paths have in common, from which one may be a slip for the other


def mark_misspelt_rows(orders: list[Order], manifest_folder: str) -> None:
    """Fill in each order's `misspelt`, from the sources that are not there and never were."""
    present = [order for order in orders if os.path.exists(order.job.source)]  # noqa: PTH110 (pathlib may raise)
    folders = {order.folder for order in present}
    missing = [order for order in orders if order.folder not in folders and not _has_run(order)]
    saved = [Ledger.read(order).objects for order in present] if missing else []
    for lost in missing:
        typed = str(lost.job.source).removeprefix(manifest_folder)
        likeness = [
            SequenceMatcher(None, typed, str(order.job.source).removeprefix(manifest_folder)).ratio()
            for order in present
        ]
        nearest = max([ALIKE, *likeness])
        for order, objects, alike in zip(present, saved, likeness, strict=True):
            for name in lost.job.objects:
                if name not in order.job.objects and (name in objects or alike == nearest):
                    order.misspelt[name] = lost.job.source


def misspelling(order: Order, name: str) -> str:
    return (
        f"The row of {name!r} has the source {order.misspelt[name]}, which does not exist and may be a slip for "
        f"{order.job.source.name}. Correct that row, or remove it."
    )


def _has_run(order: Order) -> bool:
    result = Ledger.read(order).result
    return result is not None and result.source == str(order.job.source)
