"""Put the site's files in a folder, and leave alone every file there that is not ours."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

MANIFEST = ".minitvm-site"
"""The file that names what we wrote last time. We replace or delete nothing else."""


def _ours(folder: Path) -> set[str]:
    manifest = folder / MANIFEST
    if not manifest.exists():
        return set()
    names = manifest.read_text("utf-8").splitlines()
    return {path.name for path in folder.iterdir() if path.name in names and path.is_file()}


def check_folder(folder: Path, names: Iterable[str]) -> None:
    """Raise unless files of these names can be written without harm."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file, not a folder")
    if not os.access(nearest, os.W_OK):
        raise PermissionError(f"there is no permission to write in {nearest}")
    for name in sorted(set(names) - _ours(folder)):
        if os.path.lexists(folder / name):
            raise FileExistsError(
                f"the site would overwrite {folder / name}, which it did not write: "
                "move that away, or choose another folder"
            )


def update_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the files, and delete those of an earlier site that this one lacks."""
    check_folder(folder, files)
    stale = _ours(folder) - files.keys()
    folder.mkdir(parents=True, exist_ok=True)
    everything = {MANIFEST: "".join(f"{name}\n" for name in files).encode(), **files}
    # All is written before anything is replaced, so a full disk leaves the old site whole.
    with TemporaryDirectory(dir=folder, prefix=MANIFEST) as staging:
        for name, content in everything.items():
            Path(staging, name).write_bytes(content)
        for name in stale:
            (folder / name).unlink()
        for name in everything:
            Path(staging, name).replace(folder / name)
