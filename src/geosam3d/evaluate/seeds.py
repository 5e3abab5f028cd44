"""From prompts to the seeds that every operator is given."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from geosam3d.core.arrays import Array
from geosam3d.core.errors import CaptureError, PromptError
from geosam3d.core.prompts import Click, Frame, Prompt
from geosam3d.evaluate.bench import MULTI, SERIES, SINGLE, Case, Seeds
from geosam3d.evaluate.clicks import COUNTS, POLICIES
from geosam3d.objects.indexer import Indexer
from geosam3d.objects.masks import votes
from geosam3d.scene import Scene
from geosam3d.segment.candidates import Candidate

Prompts = Mapping[int, tuple[dict[str, tuple[Prompt, ...]], list[Click]]]


def gather_seeds(scene: Scene, prompts: Prompts) -> dict[str, Array]:
    """As arrays, for `cases_from`.

    Single view: the mask model's answer to the click, lifted. Multi-view: the votes of all the views that outline
    whatever the product picks for the prompt, or the single view where it picks nothing.
    """
    count, segmenter = len(scene.indexer.capture.nodes), scene.segmenter
    clicks = [each for given, series in prompts.values() for each in (*sum(given.values(), ()), *series)]
    lifted = _lift_clicks(scene.indexer, [click for click in clicks if isinstance(click, Click)])
    seeds: dict[object, Array] = {}
    cases = []

    def add(thing: int, policy: str, kind: str, source: object, values: Array) -> None:
        seeds.setdefault(source, values)
        cases.append((thing, policy, kind, list(seeds).index(source)))

    for thing, (given, series) in prompts.items():
        policies = [policy for policy in POLICIES if policy in given] or list(given)
        for policy in policies:
            first = given[policy][0]
            picked: tuple[Candidate, ...] = ()
            single = lifted[first] if isinstance(first, Click) else np.zeros((2, count), np.float32)
            if isinstance(first, Click):
                add(thing, policy, SINGLE, first, single)
            with suppress(PromptError, CaptureError):
                picked = segmenter.segment(given[policy], "object").sources
            if found := [segmenter.labeller.votes(candidate) for candidate in picked]:
                inside, outside = np.transpose(found, (1, 0, 2))
                outside = np.where(inside.any(0), outside[inside.argmax(0), np.arange(count)], outside.max(0))
                add(
                    thing,
                    policy,
                    MULTI,
                    tuple(each if each.track is None else each.track for each in picked),
                    np.stack([inside.max(0), outside]),
                )
            else:
                add(thing, policy, MULTI, first, single)
        for click in series:
            add(thing, "random", SERIES, click, lifted[click])
    table = sparse.csr_array(np.reshape(list(seeds.values()), (len(seeds), 2 * count)))
    return {
        "cases": np.array(cases, str).reshape(-1, 4),
        "values": table.data,
        "columns": table.indices,
        "starts": table.indptr,
        "shape": np.array(table.shape),
    }


def cases_from(arrays: Mapping[str, Array]) -> list[Case]:
    table = sparse.csr_array((arrays["values"], arrays["columns"], arrays["starts"]), tuple(arrays["shape"]))
    seeds = [Seeds(*row.reshape(2, -1)) for row in table.toarray()]
    cases = [Case(int(thing), policy, kind, seeds[int(at)]) for thing, policy, kind, at in arrays["cases"].tolist()]
    return with_series_summed(cases)


def with_series_summed(cases: list[Case]) -> list[Case]:
    """Each object's series of single views becomes a case for each number of prompts."""
    series: dict[int, list[Seeds]] = defaultdict(list)
    for case in cases:
        if case.evidence == SERIES:
            series[case.thing].append(case.seeds)
    return [case for case in cases if case.evidence != SERIES] + [
        Case(thing, "random", SERIES, Seeds(*np.sum([(s.positive, s.negative) for s in seeds[:count]], 0)), count)
        for thing, seeds in series.items()
        for count in COUNTS
    ]


def _lift_clicks(indexer: Indexer, clicks: list[Click]) -> dict[Click, Array]:
    """(2, M) for each. A frame is encoded once, and one without a camera gives no evidence."""
    count, by_frame = len(indexer.capture.nodes), defaultdict[Frame, list[Click]](list)
    lifted = dict.fromkeys(clicks, np.zeros((2, count), np.float32))
    for click in lifted:
        by_frame[click.frame].append(click)
    for frame, some in by_frame.items():
        with suppress(CaptureError):
            prompter, size = indexer.views.other(frame), indexer.capture.size(frame)
            for click in some:
                [probe] = prompter.click((np.floor([[click.x, click.y]]) + 0.5) / size, np.zeros(1))
                surest = replace(max(probe.readings, key=lambda mask: mask.quality), view=0)
                lifted[click] = np.stack(votes(count, [prompter.visibility], [surest]))
    return lifted
