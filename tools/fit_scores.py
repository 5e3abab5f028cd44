"""Fit the weights in objects/scores.json, and report them with each real capture left out in turn.

    python -m tools.fit_scores REAL_CAPTURES [MORE ...] --work DIR [--write]

It fits on generated rooms, and on the labelled captures that are given, in any layout that `evaluate` reads.
Corrections and confidence are learned from the mistakes of the weights in use, so run it again after `--write`.
"""

import argparse
import gc
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import geosam3d as gs
from geosam3d.core.progress import silent
from geosam3d.evaluate.data.discover import find_captures
from geosam3d.evaluate.data.generated import generated_rooms
from geosam3d.evaluate.data.labelled import Labelled
from geosam3d.objects.scores import FITTED, Decision, Scores
from geosam3d.segment.labels import LOW
from geosam3d.synthetic import Condition
from tools.score_examples import CORRECTIONS, Example, Trial
from tools.score_fitting import GOOD, fit

ROOMS: dict[int, Condition] = {11: "fused", 12: "noisy"}  # by seed, which no evaluation uses
WRONG = 0.5  # the IoU under which an answer is another thing
HARM = 0.03  # the IoU that a correction may cost


def fit_all(examples: Sequence[Example]) -> Scores:
    weights = {}
    for decision in Decision:
        some = [each for each in examples if each.decision == decision]
        weights[str(decision)] = fit(some, list(some[0].cues))
    return Scores(weights)


def figures(trial: Trial) -> Iterator[tuple[str, float]]:
    """From the capture's own prompts. IoU is that of rendered masks in the held-out frames."""
    for thing in trial.labelled.things:
        asked = [("box" if policy == "box" else "click", prompts) for policy, prompts in thing.prompts.items()]
        asked += [("text", (gs.Text(thing.name),))] * (thing in trial.named_things)
        answers = [(kind, trial.select(*prompts)) for kind, prompts in asked]
        if prompts := thing.prompts.get("center"):
            selection, harmed = trial.select(*prompts), False
            for _ in range(CORRECTIONS):
                if selection and (correction := trial.correction(selection, thing)):
                    before, prompts = trial.iou(selection, thing), (*prompts, correction)
                    selection = trial.select(*prompts)
                    harmed |= trial.iou(selection, thing) < before - HARM
            answers.append(("corrected", selection))
            yield "harmed", harmed
        for kind, selection in answers:
            yield kind, (iou := trial.iou(selection, thing))
            if selection and not WRONG <= iou < GOOD:
                yield "wrong doubted" if iou < WRONG else "good doubted", selection.confidence < LOW
    yield from (("absent refused", trial.select(gs.Text(name)) is None) for name in trial.absent_names)
    yield from (("listed", listed) for listed in trial.listed())


def report(captures: Sequence[tuple[Labelled, Path]], examples: Sequence[Example]) -> None:
    pooled = defaultdict(list)
    for labelled, folder in captures:
        own = defaultdict(list)
        for name, value in figures(
            Trial(labelled, folder, fit_all([each for each in examples if each.capture != labelled.name]))
        ):
            own[name].append(value)
            pooled[name].append(value)
        _show(labelled.name, own)
        gc.collect()
    _show("all", pooled)


def _show(title: str, values: dict[str, list[float]]) -> None:
    print(
        f"{title:<10}", *(f"{name} {np.mean(some):.3f}" for name, some in sorted(values.items())), sep="  ", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("captures", nargs="*", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="keeps the rooms and scenes between runs")
    parser.add_argument("--write", action="store_true", help=f"replace {FITTED.name}")
    args = parser.parse_args()
    found = [
        room for seed, condition in ROOMS.items() for room in generated_rooms(seed, args.work, silent, [condition])
    ]
    found += [capture for path in args.captures for capture in find_captures(path, args.work)]
    captures = [(capture.load(), args.work / "scenes" / capture.name) for capture in found]
    examples: list[Example] = []
    for labelled, folder in captures:
        gs.reconstruct(labelled.source, folder, hold_out=labelled.hold_out)
        examples += Trial(labelled, folder, Scores.fitted()).examples(list(Decision))
        gc.collect()  # a scene's gigabyte is held by cycles
    text = json.dumps(fit_all(examples).weights, indent=2)
    print(text, flush=True)
    if args.write:
        FITTED.write_text(text + "\n", "utf-8")
    report([(labelled, folder) for labelled, folder in captures if labelled.surface is None], examples)


if __name__ == "__main__":
    main()
