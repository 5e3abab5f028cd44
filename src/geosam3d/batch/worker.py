"""The process that runs one job."""

import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from filelock import FileLock, Timeout

import geosam3d as gs
from geosam3d.batch.ledger import Ledger, input_state, job_state, scene_state
from geosam3d.batch.misspelt import misspelling
from geosam3d.batch.objects import drop_objects_but, update_object
from geosam3d.batch.outputs import update_output
from geosam3d.batch.scenes import update_scene
from geosam3d.batch.schema import NAME
from geosam3d.batch.task import ObjectResult, Outcome, Task
from geosam3d.core.errors import ModelError
from geosam3d.core.names import printable
from geosam3d.jobs.worker import start_work

PATIENCE = 30  # seconds for the process of an attempt that was cut off to notice, and end


class Work:
    """Brings one job's scene, objects and exports up to date."""

    def __init__(self, task: Task) -> None:
        self._task, self._result = task, task.blank_result()
        self._outcome = Outcome(result=self._result)
        self._logged_stages: set[str] = set()

    def run(self) -> Outcome:
        task, result = self._task, self._result
        with self._alone(result.errors.append), FileLock(task.folder / ".lock", timeout=PATIENCE):
            ledger = Ledger.read(task.folder)
            if parted := task.misspelt.keys() & ledger.objects.keys():  # its row may hold the scene's settings too
                raise gs.GeoSamError(f"Nothing was changed. {misspelling(task, min(parted))}")
            update_scene(task, ledger, result, self._log)
            scene = task.open_scene(remember=not task.source_is_scene, listener=self._log)
            inputs = input_state(task, scene)
            for warning in scene.report.warnings if scene.report else ():
                self._log(gs.Notice(warning))
            selections = self._segment(scene, ledger)
            exported = scene_state(task, inputs)  # now, since the user may correct the scene while exports run
            self._export(selections, scene, ledger)
            ledger.settled, ledger.result = "" if result.problems else job_state(task, exported), result
            ledger.write(task.folder)
        result.status = "failed" if result.problems else "done" if result.redone else "skipped"
        return self._outcome

    def _segment(self, scene: "gs.Scene", ledger: Ledger) -> dict[str, gs.Selection]:
        if any(each.segmenter not in ("", scene.segmenter_key) for each in ledger.objects.values()):
            scene.prepare()  # a broken plug-in fails here, before it costs every object
        selections = {}
        for name in self._task.job.objects:
            entry = ObjectResult(name=name)
            # Missing weights would fail every other object too.
            with self._alone(partial(setattr, entry, "error"), fatal=(ModelError,)):
                found = selections[name] = update_object(name, scene, self._task, ledger, self._result)
                entry.gaussians, entry.confidence = int(found.mask.sum()), round(found.confidence, 3)
                entry.category, entry.doubtful = found.category_as(name), bool(found.doubt)
                entry.note = found.doubt if ledger.wrote(name, found) else "It is kept as it was saved by hand."
            self._result.objects.append(entry)
        if not self._result.problems:  # a failed object may be the new name of one that left
            drop_objects_but(set(selections), scene, self._task, ledger, self._result)
        return selections

    def _export(self, selections: dict[str, gs.Selection], scene: "gs.Scene", ledger: Ledger) -> None:
        task, result = self._task, self._result
        for export, path, names in task.job.outputs():
            needed = names if export.holds_objects else []
            if failed := [name for name in needed if name not in selections]:  # they would count as background
                state = "is as an earlier run left it" if (task.folder / path).exists() else "was not written"
                self._log(gs.Notice(f"{path} {state}, because {', '.join(map(repr, failed))} failed."))
                continue
            with self._alone(result.errors.append, f"{path}: "):
                if task.misspelt and export.holds_objects and NAME not in export.path:
                    raise gs.GeoSamError(f"It might lack an object. {misspelling(task, min(task.misspelt))}")
                objects = {name: selections[name] for name in needed}
                if update_output(export, path, objects, scene, task, ledger, self._log):
                    result.redone.append(f"export {path}")
                result.outputs.append(path)

    @contextmanager
    def _alone(
        self, report: Callable[[str], None], prefix: str = "", fatal: tuple[type[Exception], ...] = ()
    ) -> Iterator[None]:
        """A failure ends this block only, unless it is `fatal`."""
        try:
            yield
        except fatal:
            raise
        except (gs.GeoSamError, Timeout) as error:
            message = "Another process is running this job. Wait for it." if isinstance(error, Timeout) else error
            print(f"Error: {prefix}{message}")
            report(printable(f"{prefix}{message}"))
        except Exception as error:
            traceback.print_exc()
            report(printable(f"{prefix}Unexpected {type(error).__name__}: {error}. The job's log has the details."))
            self._outcome.worth_retrying = True

    def _log(self, event: gs.Progress | gs.Notice | gs.Snapshot) -> None:
        if isinstance(event, gs.Progress) and event.title not in self._logged_stages:
            self._logged_stages.add(event.title)
            print(time.strftime("%H:%M:%S"), event.title)
        elif isinstance(event, gs.Notice) and event.message not in self._result.notes:
            self._result.notes.append(event.message)
            print(f"Note: {event.message}")


def main() -> None:
    spec, report = start_work()
    task = Task.model_validate_json(spec)
    sys.path += [folder for folder in task.import_path if folder not in sys.path]
    print(time.strftime("%Y-%m-%d %H:%M:%S"), f"Started on {task.cpus} CPUs")
    report(Work(task).run())


if __name__ == "__main__":
    main()
