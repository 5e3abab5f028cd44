"""Link views that flow cannot: photos, jumps and places seen again."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from geosam3d.core.arrays import Array
from geosam3d.core.camera import size_within
from geosam3d.core.parallel import parallel_map
from geosam3d.recon.sfm.gray_frames import GrayFrame
from geosam3d.recon.sfm.tracks import Tracks

FEATURES = 3000
LOOP_PIXELS = 150_000  # enough for a view that flow already links, and that is described only to close loops
MAX_DISTANCE_RATIO = 0.82
MIN_MATCHES = 18
MIN_FLOW_LINK = 60  # tracks that two views share when flow alone links them well
WORDS = 32
BLOCK = 256  # rows of similarities that stay in the processor's cache

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Features:
    pixels: Array  # (N, 2), with pixel centres at +0.5
    descriptors: Array  # (N, 128) RootSIFT, of unit length


@dataclass(frozen=True, eq=False)
class Matches:
    features: dict[int, Features]  # by view
    rows: dict[Pair, Array]  # (N, 2) indices of features, for each pair of views that match; the lower view first

    def pixels(self, pair: Pair) -> tuple[Array, Array]:
        (a, b), (in_a, in_b) = pair, self.rows[pair].T
        return self.features[a].pixels[in_a], self.features[b].pixels[in_b]

    def tracks(self, pairs: list[Pair]) -> Tracks:
        """The matches of `pairs`, chained. Where a track claims two places in a view, it loses that view."""
        view = np.repeat(list(self.features), [len(features.pixels) for features in self.features.values()])
        edges = np.concatenate([np.empty((0, 2), int), *(self.rows[pair] + view.searchsorted(pair) for pair in pairs)])
        graph = sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), (len(view), len(view)))
        track = connected_components(graph, directed=False)[1].astype(np.int64)
        _, slot, claims = np.unique((track << 16) + view, return_inverse=True, return_counts=True)
        pixels, alone = np.concatenate([features.pixels for features in self.features.values()]), claims[slot] == 1
        return Tracks.of(track[alone], view[alone], pixels[alone])


def describe(image: GrayFrame, max_pixels: int | None = None, count: int = FEATURES) -> Features:
    size = image.size
    small = cv2.resize(image.pixels, size_within(*size, max_pixels or image.pixels.size), interpolation=cv2.INTER_AREA)
    sift = cv2.SIFT.create(count, contrastThreshold=0.01, enable_precise_upscale=True)
    keypoints, descriptors = sift.detectAndCompute(small, None)
    if not keypoints:
        return Features(np.empty((0, 2)), np.empty((0, 128), np.float32))
    pixels = (np.array([keypoint.pt for keypoint in keypoints]) + 0.5) * size / small.shape[::-1]
    clear = image.allows(pixels)
    return Features(pixels[clear], np.sqrt(descriptors / np.maximum(descriptors.sum(1, keepdims=True), 1))[clear])


def nearest_neighbours(a: Features, b: Features) -> Array:
    """(N, 2) indices of the features that are each other's nearest, and clearly so."""
    if min(len(a.pixels), len(b.pixels)) < MIN_MATCHES:
        return np.empty((0, 2), int)
    blocks = []
    for start in range(0, len(a.pixels), BLOCK):
        similarity = a.descriptors[start : start + BLOCK] @ b.descriptors.T
        rows, nearest = np.arange(len(similarity)), similarity.argmax(1)
        best = similarity[rows, nearest]
        similarity[rows, nearest] = 0
        distinct = 1 - best < MAX_DISTANCE_RATIO**2 * (1 - similarity.max(1))
        blocks.append(np.stack([start + rows, nearest], 1)[distinct])
    matches = np.concatenate(blocks)
    return np.asarray(matches[(b.descriptors[matches[:, 1]] @ a.descriptors.T).argmax(1) == matches[:, 0]])


def match(a: Features, b: Features) -> Array:
    """(N, 2) indices of those nearest neighbours that agree with one epipolar geometry."""
    matches, none = nearest_neighbours(a, b), np.empty((0, 2), int)
    if len(matches) < MIN_MATCHES:
        return none
    model, inliers = cv2.findFundamentalMat(
        a.pixels[matches[:, 0]], b.pixels[matches[:, 1]], cv2.USAC_DEFAULT, 1.5, 0.999, 2000
    )
    if model is None or inliers.sum() < max(MIN_MATCHES, 0.25 * len(matches)):
        return none
    return np.asarray(matches[inliers.ravel() > 0])


def match_views(images: list[GrayFrame], flow_shared: Array, thorough: bool) -> Matches:
    """Match each view with its likeliest partners. `flow_shared` counts the flow tracks that link each two views."""
    onward = np.diagonal(flow_shared, 1)
    weak = np.minimum(np.append(onward, onward[-1]), np.append(onward[0], onward)) < MIN_FLOW_LINK
    views = _views_to_describe(flow_shared, weak)
    count = 2 * FEATURES if thorough else FEATURES
    features = parallel_map(lambda view: describe(images[view], None if weak[view] else LOOP_PIXELS, count), views)
    linked = flow_shared[np.ix_(views, views)] >= MIN_FLOW_LINK
    likeness = np.where(linked | np.eye(len(views), dtype=bool), -np.inf, _likeness(features))
    matches: dict[Pair, Array] = {}

    def try_pairs(pairs: list[Pair]) -> None:
        fresh = sorted({(min(pair), max(pair)) for pair in pairs} - set(matches))
        found = parallel_map(lambda pair: match(features[pair[0]], features[pair[1]]), fresh)
        for (a, b), rows in zip(fresh, found, strict=True):
            matches[a, b], likeness[a, b], likeness[b, a] = rows, -np.inf, -np.inf
            linked[a, b] |= len(rows) >= 2 * MIN_MATCHES

    def likeliest(view: int, count: int, among: Array | bool = True) -> list[Pair]:
        scores = np.where(among, likeness[view], -np.inf)
        return [(view, int(other)) for other in np.argsort(-scores)[:count] if scores[other] > -np.inf]

    indices = range(len(views))
    tries = np.where(linked.any(1), 3, 8 if thorough else 6)
    try_pairs([*pairwise(indices), *(pair for view in indices for pair in likeliest(view, tries[view]))])
    _, piece = connected_components(linked, directed=False)
    try_pairs([pair for view in indices for pair in likeliest(view, 4, piece != piece[view])])
    matched = {(views[a], views[b]): rows for (a, b), rows in matches.items() if len(rows)}
    return Matches(dict(zip(views, features, strict=True)), matched)


def _views_to_describe(flow_shared: Array, weak: Array) -> list[int]:
    """Both ends of the path and of every weak flow link, and a view whenever most tracks have been replaced."""
    views = [0]
    for view in range(1, len(flow_shared)):
        last = views[-1]
        replaced = flow_shared[last, view] < 0.5 * flow_shared[last, last + 1]
        if weak[view] or replaced or view - last >= 4 or view == len(flow_shared) - 1:
            views.append(view)
    return views


def _likeness(features: list[Features]) -> Array:
    """(views, views) similarity of VLAD vectors, over a vocabulary drawn from the views themselves."""
    everything = np.concatenate([view.descriptors for view in features])
    if len(everything) < WORDS:
        return np.zeros((len(features), len(features)))
    sample = np.random.default_rng(0).permutation(everything)[:8000]
    words = sample[:WORDS]

    def membership(descriptors: Array) -> Array:
        return np.asarray(np.eye(WORDS, dtype=np.float32)[(descriptors @ words.T - (words**2).sum(1) / 2).argmax(1)].T)

    for _ in range(6):
        members = membership(sample)
        words = members @ sample / np.maximum(members.sum(1, keepdims=True), 1)
    vectors = []
    for view in features:
        members = membership(view.descriptors)
        vectors.append(_unit(_unit(members @ view.descriptors - members.sum(1, keepdims=True) * words).ravel()))
    return np.asarray(np.array(vectors) @ np.array(vectors).T)


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))
