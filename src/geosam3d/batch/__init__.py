"""Many captures and their prompts in one run, on this machine or on a Ray cluster."""

from geosam3d.batch.manifest import read_manifest
from geosam3d.batch.scheduler import run_batch
from geosam3d.batch.task import JobResult, MergedResult, ObjectResult, Summary

__all__ = ["JobResult", "MergedResult", "ObjectResult", "Summary", "read_manifest", "run_batch"]
