"""Read a file of bounded size, and write one whole or not at all."""

import os
import shutil
from importlib.resources.abc import Traversable
from pathlib import Path

MAX_BYTES = 200 * 2**20
"""The most that we read of a notebook, or of a zip file inside another."""


def read_bounded(file: Traversable) -> bytes:
    """Read a file, which may be in a zip file that understates its size."""
    with file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"{file.name} is larger than {MAX_BYTES >> 20} MiB")
    return content


def write_whole(path: Path, content: bytes) -> None:
    """Write beside the file and then rename, so that a full disk or an interrupt spoils nothing."""
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        path.write_bytes(content)
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
