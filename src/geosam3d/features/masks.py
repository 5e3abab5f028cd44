"""2D masks on the keyframes, lifted to Gaussians."""

from dataclasses import dataclass

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import ModelError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.features.sighting import Sighting
from geosam3d.geometry.neighbours import KDTree
from geosam3d.models import ImageEmbedding, MaskModel, PointLabel

MIN_MEMBERS = 8
MIN_QUALITY = 0.25  # low, because the model is unsure of large things even where it is right
COLOUR_WEIGHT = 0.25  # black against white counts as this share of the viewing distance


@dataclass(frozen=True, eq=False)
class LiftedMask:
    view: int
    members: Array  # positions in the view's `Sighting.rows`
    quality: float  # the model's own score, lowered where the outline is vague
    level: int  # 0: the answer to a box. 1 to 3: readings of a click, the widest last


class Prompter:
    """Asks the mask model about one view."""

    def __init__(self, view: int, sighting: Sighting, model: MaskModel, embedding: ImageEmbedding) -> None:
        self.view, self.sighting, self._model, self._embedding = view, sighting, model, embedding
        self._size = np.array([embedding.width, embedding.height])

    def click(self, places: Array) -> list[LiftedMask]:
        """Three masks for each of (B, 2) places, which are shares of the picture."""
        logits, scores = self._decode(places[:, None], [PointLabel.POSITIVE])
        by_area = 1 + (logits[:, 1:] > 0).sum((2, 3)).argsort(1, kind="stable")
        return self._lifted(
            logits, scores, [(at, by_area[at, k], k + 1) for at in range(len(places)) for k in range(3)]
        )

    def box(self, boxes: Array) -> list[LiftedMask]:
        """One mask for each of (B, 4) boxes."""
        logits, scores = self._decode(boxes.reshape(-1, 2, 2), [PointLabel.BOX_TOP_LEFT, PointLabel.BOX_BOTTOM_RIGHT])
        return self._lifted(logits, scores, [(at, 0, 0) for at in range(len(boxes))])

    def outline(self, place: Array) -> LiftedMask:
        """The best mask for a click (2,) or a box (4,). Of a click's readings that are about as sure, the widest."""
        answers = self.click(place[None]) if len(place) == 2 else self.box(place[None])
        return max(answers, key=lambda mask: mask.quality + 0.05 * mask.level)

    def _decode(self, places: Array, labels: list[PointLabel]) -> tuple[Array, Array]:
        answer = self._model.decode(self._embedding, places * self._size, np.tile(labels, (len(places), 1)))
        logits, scores = map(np.asarray, answer)
        if not (
            logits.ndim == 4 and logits.shape[:2] == scores.shape == (len(places), 4) and min(logits.shape[2:]) > 1
        ):
            raise ModelError(
                f"{type(self._model).__name__}.decode gave shapes {logits.shape} and {scores.shape} for "
                f"{len(places)} prompts. Return logits (B, 4, H, W) and scores (B, 4)."
            )
        return logits, scores

    def _lifted(self, logits: Array, scores: Array, wanted: list[tuple[int, int, int]]) -> list[LiftedMask]:
        def lift(choice: tuple[int, int, int]) -> LiftedMask:
            prompt, token, level = choice
            mask = logits[prompt, token]
            crispness = np.count_nonzero(mask > 1) / (np.count_nonzero(mask > -1) + 1)
            quality = float(scores[prompt, token] * crispness)
            return LiftedMask(self.view, self.sighting.inside(mask), quality, level)

        return parallel_map(lift, wanted)


class Explorer:
    """Chooses clicks: far in place and colour from every earlier click, in this view above all."""

    def __init__(self, gaussians: Gaussians) -> None:
        self._gaussians = gaussians
        self._clicked: list[int] = []

    def explore(self, prompter: Prompter, eye: Array, clicks: int) -> list[LiftedMask]:
        """Click in a few batches. A spot that a small mask already explains is less likely to be chosen."""
        sighting, g = prompter.sighting, self._gaussians
        clicks = min(clicks, len(sighting.rows) // 24)
        if clicks < 4:
            return []
        solid = np.flatnonzero(sighting.weights > np.median(sighting.weights) / 2)
        sample = solid[:: max(1, len(solid) // 6000)]
        rows, places = sighting.rows[sample], sighting.places[sample]
        distances = np.linalg.norm(g.means[rows] - eye, axis=1)
        traits = np.column_stack([g.means[rows] / np.median(distances), COLOUR_WEIGHT * g.colors[rows]])
        earlier = np.column_stack(
            [g.means[self._clicked] / np.median(distances), COLOUR_WEIGHT * g.colors[self._clicked]]
        )
        # Gaussians crowd where there is detail, so their density says where small things are.
        crowding = 1 / (KDTree(traits).query(traits, k=12)[0][:, -1] + 1e-4)
        appeal = (crowding / np.median(crowding)).clip(max=3) ** 0.5
        if len(earlier):
            appeal *= (KDTree(earlier.astype(traits.dtype)).query(traits)[0] + 0.01).clip(max=0.06)
        gaps, masks = np.full(len(sample), 0.5), []
        for batch in np.array_split(np.arange(clicks), 4):
            chosen = []
            for _ in batch:
                chosen.append(int((gaps * appeal).argmax()))
                gaps = np.minimum(gaps, np.linalg.norm(traits - traits[chosen[-1]], axis=1))
            self._clicked += rows[chosen].tolist()
            found = prompter.click(places[chosen])
            explained = np.zeros(len(sighting.rows), bool)
            for first in range(0, len(found), 3):
                explained[max(found[first : first + 3], key=lambda mask: mask.quality).members] = True
            appeal[explained[sample]] *= 0.5
            masks += [mask for mask in found if len(mask.members) >= MIN_MEMBERS and mask.quality > MIN_QUALITY]
        return masks
