"""The mask model's clicks over a scene's views: the slow stage, stored so that all that follows takes seconds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.gaussians import Gaussians
from geosam3d.geometry.neighbours import KDTree
from geosam3d.geometry.nodes import Nodes
from geosam3d.geometry.samples import farthest_points
from geosam3d.objects.masks import LiftedMask, MaskTable, Probe, check_indices, pack_masks, unpack_masks
from geosam3d.objects.prompter import Prompter
from geosam3d.objects.visibility import Visibility

CLICKS = 56  # in each view
ALIKE = 0.9  # the IoU from which two masks of one view are kept as one
COLOUR_WEIGHT = 0.25  # black against white counts as this share of the viewing distance
_BATCHES, _SAMPLE = 4, 6000


@dataclass(frozen=True, eq=False)
class Clicks:
    """P probes, whose readings are in a table of masks."""

    nodes: Array  # (P,) what was clicked
    masks: Array  # (P, 3) each reading's place in the table
    quality: Array  # (P, 3) each reading's own

    @classmethod
    def of(cls, probes: Sequence[Probe], masks: Array) -> Self:
        quality = np.array([[mask.quality for mask in probe.readings] for probe in probes], np.float32)
        return cls(np.array([probe.node for probe in probes], int), masks.reshape(-1, 3), quality.reshape(-1, 3))

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(self.nodes[chosen], self.masks[chosen], self.quality[chosen])

    def __add__(self, other: Self) -> Self:
        return type(self)(*(np.concatenate([ours, vars(other)[name]]) for name, ours in vars(self).items()))


@dataclass(frozen=True, eq=False)
class Survey:
    points: Array  # (N, 3) the nodes' places
    visibilities: list[Visibility]
    masks: list[LiftedMask]
    clicks: Clicks

    @cached_property
    def table(self) -> MaskTable:
        return MaskTable(self.points, self.visibilities, self.masks)

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"shown": np.array([len(view.rows) for view in self.visibilities])}
        for name in ("rows", "weights", "places"):
            arrays[f"shown_{name}"] = np.concatenate([getattr(view, name) for view in self.visibilities])
        arrays |= {f"click_{name}": values for name, values in vars(self.clicks).items()}
        return arrays | pack_masks(self.masks, self.visibilities)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], points: Array) -> Self:
        """Raises `ValueError` for arrays that do not fit together: compiled code trusts them."""
        rows, weights, places = (arrays[f"shown_{name}"] for name in ("rows", "weights", "places"))
        clicks = Clicks(*(arrays[f"click_{name}"] for name in ("nodes", "masks", "quality")))
        ends = np.cumsum(arrays["shown"])
        views = [
            Visibility(*parts)
            for parts in zip(*(np.split(each, ends[:-1]) for each in (rows, weights, places)), strict=True)
        ]
        masks = unpack_masks(arrays, views)
        check_indices(rows, len(points))
        check_indices(clicks.nodes, len(points))
        check_indices(clicks.masks, len(masks))
        if not (
            rows.shape == weights.shape == (ends[-1],)
            and places.shape == (len(rows), 2)
            and np.isfinite(places).all()
            and clicks.masks.shape == clicks.quality.shape == (len(clicks.nodes), 3)
        ):
            raise ValueError("The survey's arrays differ in size")
        return cls(points, views, masks, clicks)


def survey_views(nodes: Nodes, views: Iterable[tuple[Camera, Prompter]]) -> Survey:
    """Click all over each view."""
    explorer = Explorer(nodes.gaussians)
    visibilities: list[Visibility] = []
    probes: list[Probe] = []
    for camera, prompter in views:
        visibilities.append(prompter.visibility)
        probes += explorer.explore(prompter, camera.position, CLICKS)
    return survey_of(nodes.gaussians.means, visibilities, probes)


def survey_of(points: Array, visibilities: list[Visibility], probes: Sequence[Probe]) -> Survey:
    """Most clicks find a mask that another has found, so the surest of each kind stands for the rest."""
    readings = [mask for probe in probes for mask in probe.readings]
    kept: list[LiftedMask] = []
    places = np.zeros(len(readings), int)
    for view, visibility in enumerate(visibilities):
        found = sorted(
            (at for at, mask in enumerate(readings) if mask.view == view), key=lambda at: -readings[at].quality
        )
        members = np.zeros((len(found), len(points)), bool)
        for row, at in enumerate(found):
            members[row, readings[at].rows] = True
        roots = members.take(visibility.rows, axis=1) * visibility.weights**0.25
        shared = roots @ roots.T
        alike = shared >= ALIKE * (shared.diagonal() + shared.diagonal()[:, None] - shared)
        waiting = np.ones(len(found), bool)
        for row, at in enumerate(found):
            if waiting[row]:
                places[np.array(found)[waiting & alike[row]]] = len(kept)
                kept.append(readings[at])
                waiting &= ~alike[row]
    return Survey(points, visibilities, kept, Clicks.of(probes, places))


class Explorer:
    """Chooses clicks: far in place and colour from every earlier click, in this view above all."""

    def __init__(self, gaussians: Gaussians) -> None:
        self._gaussians = gaussians
        self._clicked: list[int] = []

    def explore(self, prompter: Prompter, eye: Array, clicks: int) -> list[Probe]:
        """Click in a few batches. A spot that a mask already explains is less likely to be chosen."""
        visibility = prompter.visibility
        clicks = min(clicks, len(visibility.rows) // 24)
        if clicks < _BATCHES:
            return []
        solid = np.flatnonzero(visibility.weights > np.median(visibility.weights) / 2)
        sample = solid[:: max(1, len(solid) // _SAMPLE)]
        rows, places = visibility.rows[sample], visibility.places[sample]
        distance = np.median(np.linalg.norm(self._gaussians.means[rows] - eye, axis=1))
        traits = self._traits(rows, distance)
        # Gaussians crowd where there is detail, so their density says where small things are.
        crowding = 1 / (KDTree(traits).query(traits, k=12)[0][:, -1] + 1e-4)
        appeal = (crowding / np.median(crowding)).clip(max=3) ** 0.5
        if self._clicked:
            earlier = KDTree(self._traits(np.array(self._clicked), distance))
            appeal *= (earlier.query(traits)[0] + 0.01).clip(max=0.06)
        farthest, probes = farthest_points(traits, np.full(len(sample), 0.5), appeal), []
        for batch in np.array_split(np.arange(clicks), _BATCHES):
            chosen = [row for row, _ in islice(farthest, len(batch))]
            self._clicked += rows[chosen].tolist()
            found = prompter.click(places[chosen], rows[chosen])
            explained = np.zeros(len(self._gaussians), bool)
            for probe in found:
                explained[max(probe.readings, key=lambda mask: mask.quality).rows] = True
            appeal[explained[rows]] *= 0.5
            probes += found
        return probes

    def _traits(self, rows: Array, distance: float) -> Array:
        return np.column_stack([self._gaussians.means[rows] / distance, COLOUR_WEIGHT * self._gaussians.colors[rows]])
