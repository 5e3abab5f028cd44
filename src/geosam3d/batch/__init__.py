"""Many captures and their prompts in one run, on this machine or on a Ray cluster.

A change is noticed by a file's size and date, then confirmed by its content. The batch's own scenes remember each run's
mask model and operator, and a scene that is given as a source keeps its own.

What a failure costs:

- a clip that is missing, unreadable or too poor: its job.
- weights that cannot be loaded, or a plug-in that cannot start: its job. The earlier objects and exports stay.
- a prompt that is outside the frame or finds nothing, or a missing picture: its object, and the exports that hold it,
  since it would be background there. Their earlier versions stay, and the job counts as failed.
- an unexpected error: its object, its export or its job. It is retried.
- a crash, the memory killer, the time limit or a lost Ray worker: the attempt. It is retried from the last finished
  stage.

A job is `done`, `skipped`, `failed` or `unfinished`. In `summary.json`, its `outputs` are the exports that are up to
date, and `redone` is what the run made. Ctrl+C ends the running jobs, writes the summaries, and exits with 130. If the
batch is killed, its jobs end themselves.
"""

from geosam3d.batch.manifest import read_manifest
from geosam3d.batch.scheduler import run_batch
from geosam3d.batch.task import JobResult, MergedResult, ObjectResult, Summary

__all__ = ["JobResult", "MergedResult", "ObjectResult", "Summary", "read_manifest", "run_batch"]
