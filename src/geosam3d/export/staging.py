"""An export is written out of sight, and takes its place only if that still loses nothing.

A hidden folder beside the target holds `new/NAME`, and during the swap `old/NAME`.

If the export is killed, the next one there clears that folder, and puts the old export back if the swap was cut off.
What was written at the target meanwhile is kept, and this export fails. What another program writes into the old folder
during the swap is kept as `NAME-kept-*`.
"""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from geosam3d.core.errors import InputError
from geosam3d.export.kinds import COMPANIONS, companion
from geosam3d.export.targets import LISTING, check_untouched, delete_export, entries, write_listing
from geosam3d.io.atomic import abandoned_drafts, check_free, draft_beside

Stamp = tuple[int, int] | None  # tells one version of a file from another; None where there is no file


@contextmanager
def staged_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """A path to write, which becomes `path` once the block has finished. Its companions follow it."""
    with _staging(path, path) as (new, _):
        places = [path, *(companion(path, ending) for ending in COMPANIONS)]
        before = {place: _stamp(place) if overwrite else None for place in places}
        yield new
        for place in places:
            if _stamp(place) not in (before[place], None):
                raise _overtaken(place)
        for place in places:
            if (draft := new.with_name(place.name)).exists():
                _publish(draft, place, before[place])
            elif before[place]:  # it described the file that was replaced
                place.unlink(missing_ok=True)


def _publish(draft: Path, path: Path, before: Stamp) -> None:
    try:
        path.hardlink_to(draft)  # unlike a rename it fails if the name is taken, so of two exports one gets it
    except OSError:
        if _stamp(path) not in (before, None):
            raise _overtaken(path) from None
        draft.replace(path)


@contextmanager
def staged_folder(path: Path, overwrite: bool) -> Iterator[Path]:
    """A folder to fill, which becomes `path` once the block has finished."""
    place = path.resolve()
    with _staging(place, path) as (new, old):
        before = _stamp(place / LISTING)
        new.mkdir()
        yield new
        write_listing(new)
        if not place.exists():
            new.rename(place)
        elif _stamp(place / LISTING) not in (before, None):
            raise _overtaken(path)
        elif not (place / LISTING).exists():
            _fill(place, new, path)
        else:
            if entries(place):
                check_free(path, overwrite)
            place.rename(old)  # from here on, nothing more can arrive by the folder's name
            if _stamp(old / LISTING) != before:
                raise _overtaken(path)
            check_untouched(old, path)
            new.rename(place)


def clear_leftovers(folder: Path) -> None:
    """Clear what killed exports left in `folder`. One that was killed during its swap is undone."""
    for draft in abandoned_drafts(folder):
        with suppress(OSError):  # another user's, or another export is clearing it
            if draft.is_file():
                draft.unlink()
            elif draft.suffix == ".old":
                delete_export(draft)
            else:
                _clear(draft)


@contextmanager
def _staging(place: Path, shown: Path) -> Iterator[tuple[Path, Path]]:
    staging = draft_beside(place)
    try:
        try:
            for part in ("new", "old"):
                (staging / part).mkdir(parents=True)
            yield staging / "new" / place.name, staging / "old" / place.name
        finally:
            _clear(staging)
    except OSError as error:
        raise InputError(f"Cannot write {shown}: {error.strerror}. Check the path and the free space.") from error
    except InputError as error:
        error.args = (str(error).replace(str(staging / "new" / place.name), str(shown)),)
        raise


def _clear(staging: Path) -> None:
    for old in list(staging.glob("old/*")):
        place = staging.parent / old.name
        if not (staging / "new" / old.name).exists():  # the swap was completed
            delete_export(old)
        elif not os.path.lexists(place):
            old.rename(place)
        if old.exists():  # another program wrote into it, or took its name
            old.rename(place.with_name(f"{place.name}-kept-{uuid.uuid4().hex[:6]}"))
    shutil.rmtree(staging, ignore_errors=True)


def _fill(place: Path, new: Path, shown: Path) -> None:
    """An empty folder is filled and not replaced, since the user's shell may stand in it."""
    check_untouched(place, shown)
    try:
        (place / LISTING).touch(exist_ok=False)  # of two exports, one gets the folder
    except FileExistsError:
        raise _overtaken(shown) from None
    for item in sorted(new.iterdir()):
        item.replace(place / item.name)


def _stamp(path: Path) -> Stamp:
    with suppress(FileNotFoundError):
        status = path.lstat()
        return status.st_ino, status.st_mtime_ns
    return None


def _overtaken(path: Path) -> InputError:
    return InputError(f"Something else wrote {path} while this export ran, and it is kept. Export to another name.")
