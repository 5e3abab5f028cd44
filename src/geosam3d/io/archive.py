"""Unpack a ZIP of footage. It cannot write outside its folder, or fill the disk."""

import shutil
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from geosam3d.core.errors import InputError
from geosam3d.core.names import safe_file_name
from geosam3d.io.mask_pictures import is_users
from geosam3d.io.photos import MAX_PHOTOS, natural_order

MAX_GROWTH, SMALL_BYTES = 20, 200 << 20  # pictures hardly shrink, so only a small archive may grow more
SPARE_BYTES = 200 << 20
ENCRYPTED = 1  # a bit of a member's flags
_REMEDY = "Unpack it, and give the folder."


def unpack(path: Path, target: Path, is_wanted: Callable[[str], bool]) -> list[Path]:
    """The files whose names are wanted, from all of the archive's folders, in natural order of their paths."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {
                name: member
                for member in archive.infolist()
                if is_wanted((name := PureWindowsPath(member.filename)).name)  # which takes either slash
                and not member.is_dir()
                and all(is_users(Path(part)) for part in name.parts if part != "..")
            }
            _check(path, list(members.values()), shutil.disk_usage(target).free)
            files: list[Path] = []
            folders: dict[PureWindowsPath, Path] = {}
            for name in sorted(members, key=lambda name: [natural_order(Path(part)) for part in name.parts]):
                folder = folders.setdefault(name.parent, target / str(len(folders)))
                folder.mkdir(exist_ok=True)
                file = folder / safe_file_name(name.name)
                files.append(file.with_stem(f"{file.stem}-{len(files)}") if file.exists() else file)
                with archive.open(members[name]) as packed, files[-1].open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            return files
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise InputError(f"Cannot read {path}: it is damaged, cut short or not a ZIP. Copy it again.") from error


def _check(path: Path, members: list[zipfile.ZipInfo], free: int) -> None:
    size = sum(member.file_size for member in members)
    if len(members) > MAX_PHOTOS:
        raise InputError(f"{path} has {len(members):,} photos, and the limit is {MAX_PHOTOS:,}. Use fewer.")
    if any(member.flag_bits & ENCRYPTED for member in members):
        raise InputError(f"{path} needs a password. {_REMEDY}")
    # Other methods unpack without a bound, whatever size they declare.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InputError(f"{path} is compressed in an unusual way. {_REMEDY}")
    if size > max(SMALL_BYTES, MAX_GROWTH * path.stat().st_size):
        raise InputError(f"{path} unpacks to {size / 1e6:,.0f} MB, far more than photos would. {_REMEDY}")
    if size + SPARE_BYTES > free:
        raise InputError(f"The temporary folder has no room for the {size / 1e6:,.0f} MB in {path}. {_REMEDY}")
