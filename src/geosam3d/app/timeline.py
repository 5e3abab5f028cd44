"""How far a reconstruction has come, and how long the rest may take."""

import time

import geosam3d as gs
from geosam3d.app.schema import Step

# Rough shares of a run. Only the time left depends on them, and it is scaled by the pace so far.
_FITTING = {gs.Stage.TRACKING: 4, gs.Stage.MAPPING: 4, gs.Stage.DEPTH: 12, gs.Stage.FITTING: 40}
_IMPORTING = {gs.Stage.IMPORTING: 5}
_INDEXING = {gs.Stage.OBJECTS: 40}
_MIN_SHARE_TO_GUESS = 0.1


class Timeline:
    def __init__(self, fitted: bool) -> None:
        self._costs = (_FITTING if fitted else _IMPORTING) | _INDEXING
        self._shares: dict[str, float] = dict.fromkeys(self._costs, 0.0)
        self._start: float | None = None
        self._end: float | None = None
        self._downloading = 0.0  # seconds, which say nothing of the pace

    def start(self) -> None:
        self._start = time.monotonic()

    def advance(self, progress: gs.Progress) -> None:
        if progress.stage == gs.Stage.DOWNLOADING and self.share < _MIN_SHARE_TO_GUESS:
            self._downloading = self.seconds
        if progress.stage in self._shares:
            names = list(self._shares)
            self._shares.update(dict.fromkeys(names[: names.index(progress.stage)], 1.0))
            self._shares[progress.stage] = max(self._shares[progress.stage], progress.done / max(progress.total, 1))

    def finish(self) -> None:
        self._shares, self._end = dict.fromkeys(self._shares, 1.0), time.monotonic()

    @property
    def steps(self) -> list[Step]:
        return [Step(name=name, share=share) for name, share in self._shares.items()]

    @property
    def share(self) -> float:
        return sum(cost * self._shares[name] for name, cost in self._costs.items()) / sum(self._costs.values())

    @property
    def seconds(self) -> float:
        return 0.0 if self._start is None else (self._end or time.monotonic()) - self._start

    @property
    def seconds_left(self) -> float | None:
        if self.share < _MIN_SHARE_TO_GUESS:
            return None
        return (self.seconds - self._downloading) * (1 / self.share - 1)
