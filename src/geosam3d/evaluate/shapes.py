"""A synthetic shape as a bench. True outlines, a little displaced, stand in for the mask model."""

from functools import cached_property

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.names import digest
from geosam3d.core.progress import silent
from geosam3d.evaluate.bench import MULTI, SERIES, SINGLE, Bench, Case, Seeds
from geosam3d.evaluate.clicks import COUNTS
from geosam3d.evaluate.data.labelled import Surface
from geosam3d.evaluate.data.topology import build_shape
from geosam3d.evaluate.judges import SurfaceJudge, ViewJudge
from geosam3d.evaluate.seeds import with_series_summed
from geosam3d.geometry.nodes import Nodes
from geosam3d.objects.cloud import learn_features, plain_cloud
from geosam3d.objects.index import VERSION
from geosam3d.objects.masks import LiftedMask, votes
from geosam3d.objects.visibility import Visibility
from geosam3d.propagate import Cloud
from geosam3d.render import rasterize
from geosam3d.render.picture import to_masks

DATASET = "topology"
POINTS = 20_000
MASK_VIEWS, SCORED_VIEWS, DRAWS = 16, 4, 5
SLIP = 2.0  # pixels by which a mask is displaced, as a standard deviation


def orbit(count: int, random: np.random.Generator) -> list[Camera]:
    """Views of a shape from all round, from 15 to 55 degrees above it."""
    turns, rises = random.uniform(0, 2 * np.pi, count), np.radians(random.uniform(15, 55, count))
    rays = np.column_stack([np.cos(turns) * np.cos(rises), np.sin(turns) * np.cos(rises), np.sin(rises)])
    centre = np.array([0, 0, 0.3])
    return [Camera.looking_at(centre + 2.1 * ray, centre, np.array([0, 0, 1]), 480, 360, 42) for ray in rays]


class ShapeBench(Bench):
    def __init__(self, name: str, seed: int) -> None:
        self.name, self.dataset, self.key, self.up = name, DATASET, digest(name, seed, VERSION), np.array([0, 0, 1.0])
        random = np.random.default_rng(seed)
        self._shape, self._cameras = build_shape(name, POINTS, random), orbit(MASK_VIEWS + SCORED_VIEWS, random)
        self.names = self._shape.names
        self._slips = random.normal(0, SLIP, (MASK_VIEWS, 2))

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes.of(self._shape.gaussians)

    @cached_property
    def plain_cloud(self) -> Cloud:
        return plain_cloud(self._shape.gaussians)

    @cached_property
    def cloud(self) -> Cloud:
        return learn_features(self._shape.gaussians, self.plain_cloud, self.partitions(), "cpu", silent)

    def partitions(self) -> list[tuple[Array, Array, Array]]:
        labels = [np.full(len(visibility.rows), -1) for visibility in self._visibilities]
        for thing, masks in self._masks.items():
            for mask in masks:
                labels[mask.view][self._visibilities[mask.view].positions(mask.rows)] = thing
        return [
            (visibility.rows, each, visibility.weights)
            for visibility, each in zip(self._visibilities, labels, strict=True)
        ]

    @cached_property
    def surface(self) -> SurfaceJudge:
        gaussians, labels = self._shape.gaussians, self._shape.labels
        return SurfaceJudge(gaussians, Surface(gaussians.means, labels, np.ones(len(labels), bool), {}), np.eye(4))

    @cached_property
    def views(self) -> ViewJudge:
        def outline(view: int, thing: int) -> tuple[Array, Array]:
            mask = self._outlines[view][thing - 1]
            return mask, np.zeros_like(mask)

        return ViewJudge(self._shape.gaussians, dict(list(enumerate(self._cameras))[MASK_VIEWS:]), outline)

    @cached_property
    def cases(self) -> list[Case]:
        """Each draw is another view, or another set of eight."""
        cases = []
        for thing, masks in self._masks.items():
            single = [self._seeds([mask]) for mask in masks[: max(COUNTS)]]
            cases += [Case(thing, "random", SINGLE, seeds) for seeds in single[:DRAWS]]
            cases += [Case(thing, "random", MULTI, self._seeds(masks[2 * draw :][:8])) for draw in range(DRAWS)]
            cases += [Case(thing, "random", SERIES, seeds) for seeds in single]
        return with_series_summed(cases)

    def _seeds(self, masks: list[LiftedMask]) -> Seeds:
        return Seeds(*votes(len(self.nodes), self._visibilities, masks))

    @cached_property
    def _visibilities(self) -> list[Visibility]:
        return [Visibility.of(self.nodes, camera) for camera in self._cameras[:MASK_VIEWS]]

    @cached_property
    def _outlines(self) -> list[Array]:
        members = self._shape.labels[:, None] == list(self.names)
        return [to_masks(rasterize(self._shape.gaussians, camera), members) for camera in self._cameras]

    @cached_property
    def _masks(self) -> dict[int, list[LiftedMask]]:
        def lifted(view: int, thing: int) -> LiftedMask:
            mask, shift = (
                self._outlines[view][thing - 1].astype(np.float32),
                np.column_stack([np.eye(2), self._slips[view]]),
            )
            return LiftedMask(
                view, self._visibilities[view].inside(cv2.warpAffine(mask, shift, mask.shape[::-1]) - 0.5)
            )

        return {thing: [lifted(view, thing) for view in range(MASK_VIEWS)] for thing in self.names}
