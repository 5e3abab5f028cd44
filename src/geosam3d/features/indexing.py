"""From a survey's masks to the object index."""

from functools import reduce

import numpy as np
from scipy import sparse

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.core.progress import Listener
from geosam3d.features.hierarchy import Kind
from geosam3d.features.index import ObjectIndex
from geosam3d.features.masks import LiftedMask
from geosam3d.features.sighting import Sighting
from geosam3d.features.survey import Survey
from geosam3d.propagate import Bandwidths, Graph, HeatGeodesicKernel, knn_graph

MAX_CANDIDATES = 200
# A Gaussian on an outline shows half against what lies behind, yet belongs to the object. So inside counts for more.
LEAN = 1.6


def scene_graph(gaussians: Gaussians) -> Graph:
    return knn_graph(gaussians.means, k=12)


def votes(count: int, sightings: list[Sighting], masks: list[LiftedMask]) -> tuple[Array, Array]:
    """Each Gaussian's rendering weight inside the masks and outside them, trusting each as far as its quality."""
    inside, seen = np.zeros((2, count), np.float32)
    for mask in masks:
        sighting = sightings[mask.view]
        weights = sighting.weights * np.float32(mask.quality)
        seen[sighting.rows] += weights
        inside[sighting.rows[mask.members]] += weights[mask.members]
    return LEAN * inside, np.maximum(seen - inside, 0)


def build_index(gaussians: Gaussians, survey: Survey, device: str, listener: Listener) -> ObjectIndex:
    """Learn features from the masks, then spread each candidate's votes along the graph that they weigh."""
    from geosam3d.features.training import TrainedFeatures, train_features

    hierarchy, count = survey.hierarchy, len(gaussians)
    order = sorted(range(len(hierarchy.tracks)), key=lambda at: hierarchy.kinds[at] == Kind.PART)[:MAX_CANDIDATES]
    tracks, kinds = [hierarchy.tracks[at] for at in order], [hierarchy.kinds[at] for at in order]
    masks = [[survey.masks[at] for at in survey.outlines.get(track, track.masks)] for track in tracks]

    graph = scene_graph(gaussians)
    wholes = [each for each, kind in zip(masks, kinds, strict=True) if kind in (Kind.OBJECT, Kind.BACKGROUND)]
    if wholes:
        trained = train_features(
            gaussians, graph, _partitions(survey.sightings, wholes), device=device, listener=listener
        )
    else:  # nothing to learn from: prompts will ask the mask model, and heat will follow position and colour
        trained = TrainedFeatures(np.ones((count, 1)), Bandwidths(), 1.0)
    features = trained.features.astype(np.float16)
    graph = graph.reweighted(colors=gaussians.colors, features=features, bandwidths=trained.bandwidths)
    kernel = HeatGeodesicKernel(graph, trained.heat_time)

    def spread(evidence: list[LiftedMask]) -> sparse.csr_array:
        probability = kernel.propagate_label(*votes(count, survey.sightings, evidence))
        return sparse.csr_array(np.where(probability > 0.1, np.rint(255 * probability), 0).astype(np.uint8)[None])

    rows = parallel_map(spread, masks)
    taken = np.zeros(count, bool)
    for row, kind in zip(rows, kinds, strict=True):
        taken[row.indices[row.data > 127]] |= kind == Kind.OBJECT
    for row, kind in zip(rows, kinds, strict=True):
        if kind == Kind.BACKGROUND:  # a floor's mask often swallows what stands on it
            row.data[taken[row.indices]] = 0
    agreement = [track.overlaps[track.masks].mean() for track in tracks]
    views = [len({mask.view for mask in each}) for each in masks]
    for cluster in hierarchy.clusters():
        parts = [tracks.index(track) for track in cluster if track in tracks]
        rows.append(
            reduce(sparse.csr_array.maximum, [rows[at] for at in parts], sparse.csr_array((1, count), dtype="u1"))
        )
        kinds.append(Kind.GROUP)
        agreement.append(min((agreement[at] for at in parts), default=0))
        views.append(min((views[at] for at in parts), default=0))
    members = sparse.vstack([sparse.csr_array((0, count), dtype=np.uint8), *rows], "csr")
    visibility = np.zeros(count, np.float32)
    for sighting in survey.sightings:
        visibility[sighting.rows] += sighting.weights / len(survey.sightings)
    bandwidths = trained.bandwidths
    return ObjectIndex(
        kinds=np.array(kinds, np.uint8),
        agreement=np.array(agreement, np.float32),
        views=np.array(views, np.int32),
        starts=members.indptr,
        rows=members.indices,
        shares=members.data,
        visibility=visibility,
        features=features,
        settings=np.array([bandwidths.position, bandwidths.color, bandwidths.feature, trained.heat_time], float),
    )


def _partitions(sightings: list[Sighting], things: list[list[LiftedMask]]) -> list[tuple[Array, Array, Array]]:
    """For each view, the mask that each Gaussian falls in. Later things, which are smaller, cover earlier ones."""
    labels = [np.full(len(sighting.rows), -1) for sighting in sightings]
    for label, masks in enumerate(things):
        for mask in masks:
            labels[mask.view][mask.members] = label
    return [(sighting.rows, each, sighting.weights) for sighting, each in zip(sightings, labels, strict=True)]
