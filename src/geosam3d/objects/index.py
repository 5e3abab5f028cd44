"""Everything that a prompt can pick from, as one tree: parts lie in objects, and objects that touch make groups.

A track's support is the share of the survey's clicks on it that would select it. Of two tracks that straddle each
other, the better supported stays. An object has a support of one half or more, and shows in two views. If it covers a
fifth of the pictures' edges, it is the setting, and is not listed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from geosam3d.core.arrays import Array
from geosam3d.objects.masks import (
    LiftedMask,
    check_indices,
    common_sizes,
    membership,
    pack_masks,
    pair_overlaps,
    unpack_masks,
)
from geosam3d.objects.outlines import outline
from geosam3d.objects.prompter import Prompter
from geosam3d.objects.scores import Cues, Decision, Scores, click_cues, pooled, reading_cues, stacked, track_cues
from geosam3d.objects.survey import Survey
from geosam3d.objects.tracks import Track

VERSION = 5  # part of the cache's key: raise it when the contents or their meaning change
# An object is what this share of the clicks on it would select, and two views agree on.
LEAST_SUPPORT, LEAST_VIEWS = 0.5, 2
NOTABLE = 0.3  # the same share, for a part
BACKDROP = 0.2  # of the pictures' edges: what covers more is the setting, as a floor or a wall is
ROOT, LEFT_OUT = -1, -2  # in place of a parent
# Of the smaller of two tracks: the share from which it lies inside the other, and up to which it lies outside.
INSIDE, OUTSIDE = 0.75, 0.25
DUPLICATE = 0.7  # the IoU from which two are readings of one thing
TOUCH = 0.05  # of the edges that leave a thing, the share that must reach another


@dataclass(frozen=True, eq=False)
class ObjectIndex:
    """C tracks, which may overlap."""

    masks: list[Array]  # each one's, in the survey's table
    rows: list[Array]  # each one's nodes
    cues: Cues
    support: Array  # (C,) the share of the clicks on it that would select it
    parents: Array  # (C,) in the hierarchy
    objects: Array  # (K,) the tracks that are whole things, largest first
    groups: Array  # (K,) a label for those that touch
    outlines: dict[int, list[LiftedMask]]  # of the objects, in every view that shows them

    def __len__(self) -> int:
        return len(self.rows)

    def by_node(self, count: int) -> sparse.csr_array:
        """(count, C) bool."""
        return membership(count, self.rows).T.tocsr()

    @cached_property
    def nested(self) -> Array:
        """The tracks of the hierarchy."""
        return np.flatnonzero(self.parents != LEFT_OUT)

    @cached_property
    def setting(self) -> Array:
        """The tracks that would be objects, but that run out of the pictures. Largest first."""
        if not len(self):
            return self.nested
        whole = _whole(self.cues, self.support, self.parents)
        return np.asarray(whole[self.cues["cropped"][whole] >= BACKDROP])

    @cached_property
    def nameable(self) -> Array:
        """The tracks that words are tried on: the objects, the setting, and the parts that stand out."""
        if not len(self):
            return self.nested
        notable = (self.support >= NOTABLE) & (self.cues["views"] >= LEAST_VIEWS)
        return np.flatnonzero(notable & (self.parents != LEFT_OUT))

    def to_arrays(self, survey: Survey) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in ("support", "parents", "objects", "groups")}
        arrays |= {f"cue_{name}": values for name, values in self.cues.items()}
        for name, lists in (("masks", self.masks), ("rows", self.rows)):
            arrays[name] = np.concatenate([np.zeros(0, np.int32), *lists])
            arrays[f"{name}_counts"] = np.array([len(each) for each in lists], int)
        outlines = [self.outlines[track] for track in self.objects.tolist()]
        arrays["outline_owners"] = np.repeat(self.objects, [len(each) for each in outlines])
        return arrays | pack_masks([mask for each in outlines for mask in each], survey.visibilities)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], survey: Survey) -> Self:
        """Raises `ValueError` for arrays that do not fit together: compiled code trusts them."""
        masks, rows = (np.split(arrays[name], arrays[f"{name}_counts"].cumsum())[:-1] for name in ("masks", "rows"))
        cues = {name.removeprefix("cue_"): values for name, values in arrays.items() if name.startswith("cue_")}
        support, parents, objects, groups = (arrays[name] for name in ("support", "parents", "objects", "groups"))
        check_indices(arrays["masks"], len(survey.masks))
        check_indices(arrays["rows"], len(survey.points))
        check_indices(objects, len(rows))
        counts = {len(masks), len(support), len(parents), *map(len, cues.values())}
        if counts != {len(rows)} or len(groups) != len(objects):
            raise ValueError("The index's arrays differ in size")
        outlines: dict[int, list[LiftedMask]] = {track: [] for track in objects.tolist()}
        for owner, mask in zip(
            arrays["outline_owners"].tolist(), unpack_masks(arrays, survey.visibilities), strict=True
        ):
            outlines[owner].append(mask)
        return cls(masks, rows, cues, support, parents, objects, groups, outlines)


def build_index(
    survey: Survey, tracks: list[Track], neighbours: Array, scores: Scores, prompter: Callable[[int], Prompter]
) -> ObjectIndex:
    """`neighbours` are each node's nearest, (N, k)."""
    table, rows = survey.table, [track.rows for track in tracks]
    if not tracks:
        nothing = np.zeros(0, int)
        return ObjectIndex([], [], {}, nothing, nothing, nothing, nothing, {})
    cues = stacked([track_cues(table, survey.clicks, track) for track in tracks])
    common = common_sizes(rows, table.pixels)
    support = _support(survey, tracks, cues, pair_overlaps(common), scores)
    parents = nest(common, support * cues["agreement"])
    whole = _whole(cues, support, parents)
    objects = whole[cues["cropped"][whole] < BACKDROP]
    groups = touching([rows[track] for track in objects], neighbours)
    outlines = outline(table, [[table.masks[at] for at in tracks[track].masks] for track in objects], prompter)
    masks = [track.masks for track in tracks]
    return ObjectIndex(
        masks, rows, cues, support, parents, objects, groups, dict(zip(objects.tolist(), outlines, strict=True))
    )


def _whole(cues: Cues, support: Array, parents: Array) -> Array:
    found = np.flatnonzero((support >= LEAST_SUPPORT) & (cues["views"] >= LEAST_VIEWS) & (parents != LEFT_OUT))
    return np.asarray(found[np.argsort(-cues["size"][found], kind="stable")])


def _support(survey: Survey, tracks: list[Track], cues: Cues, overlaps: Array, scores: Scores) -> Array:
    """The survey's own clicks are put to the score, as a user's will be."""
    by_node = membership(len(survey.points), [track.rows for track in tracks]).T.tocsr()
    areas, shared = np.array([track.areas for track in tracks]), np.array([track.shared for track in tracks])
    wins, chances = np.zeros((2, len(tracks)))
    for at, node in enumerate(survey.clicks.nodes.tolist()):
        if len(under := by_node.indices[by_node.indptr[node] : by_node.indptr[node + 1]]):
            click = survey.clicks[np.array([at])]
            readings = reading_cues(survey.table, click, areas[under], shared[under[:, None, None], click.masks])
            here = {name: values[:, 0] for name, values in readings.items()}
            known = {name: values[under] for name, values in cues.items()}
            logits = scores.logits(Decision.CLICK, click_cues(known, here, np.ones(len(under)), np.zeros(len(under))))
            wins[under] += pooled(softmax(logits), overlaps[np.ix_(under, under)])
            chances[under] += 1
    return np.asarray(wins / (chances + 1))  # one click more, so that a lone click proves little


def nest(common: Array, merit: Array) -> Array:
    """(C,) each track's parent, from the tracks' `common_sizes`. Of two that straddle each other, the better stays."""
    sizes = common.diagonal()
    within = common / (np.minimum(sizes, sizes[:, None]) + 1e-9)
    clashes = ((within > OUTSIDE) & (within < INSIDE)) | (pair_overlaps(common) > DUPLICATE)
    kept = np.zeros(len(sizes), bool)
    for track in np.argsort(-merit, kind="stable").tolist():
        kept[track] = not (clashes[track] & kept).any()
    parents = np.full(len(sizes), LEFT_OUT)
    for track in np.flatnonzero(kept).tolist():
        around = np.flatnonzero(kept & (within[track] >= INSIDE) & (sizes > sizes[track]))
        parents[track] = around[sizes[around].argmin()] if len(around) else ROOT
    return parents


def touching(things: list[Array], neighbours: Array) -> Array:
    """(len(things),) a label that is the same for things that touch, directly or through others. Largest come first."""
    owners = np.full(len(neighbours), len(things))
    for number, rows in enumerate(things):
        owners[rows] = number
    here, there = owners.repeat(neighbours.shape[1]), owners[neighbours].ravel()
    crossing = here != there
    shape = len(things) + 1, len(things) + 1
    edges = sparse.coo_array((np.ones(crossing.sum()), (here[crossing], there[crossing])), shape).toarray()
    links = edges[:-1, :-1] > TOUCH * edges[:-1].sum(1, keepdims=True)
    return np.asarray(connected_components(links, directed=False)[1]) if things else np.zeros(0, int)
