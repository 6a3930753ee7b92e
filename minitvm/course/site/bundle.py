"""Turn what `downloads.py` fetched, and minitvm itself, into files of the site."""

import io
import json
import re
import tarfile
import zipfile
from pathlib import Path

import minitvm
from minitvm.course.site.downloads import EDITOR

LIBRARIES = "libraries.zip"

# Not every server knows that `.mjs` is JavaScript.
_PYODIDE_FILES = {
    "pyodide.mjs": "pyodide.js",
    "pyodide.asm.mjs": "pyodide.asm.js",
    **{name: name for name in ("pyodide.asm.wasm", "python_stdlib.zip", "pyodide-lock.json")},
}
_NEVER_LOADED = re.compile(
    r"(^|/)(tests|f2py|hypofuzz|include|__pycache__|notebooks)/|\.(pyi|pxd|a)$"
)

IMPORT_MAP = {name: f"./{name.strip('@').replace('/', '-')}.js" for name in EDITOR}
"""Where a page finds each of the editor's modules. With this, they need no bundler."""


def bundle(downloads: Path) -> dict[str, bytes]:
    """Return the files that the exercises need, by name."""
    files, licences = {LIBRARIES: _libraries(downloads)}, []
    for path in sorted(downloads.glob("*.tgz")):
        with tarfile.open(path) as tar:
            held = {
                member.name.partition("/")[2]: file.read()
                for member in tar
                if (file := tar.extractfile(member))
            }
        about = json.loads(held["package.json"])
        if about["name"] in EDITOR:
            module = about["exports"]["import"].removeprefix("./")
            files[IMPORT_MAP[about["name"]].removeprefix("./")] = held[module]
        else:
            files |= {ours: held[theirs] for theirs, ours in _PYODIDE_FILES.items()}
        source = about["repository"]["url"]
        licences.append(f"{about['name']} {about['version']}, {about['license']}, {source}")
        licences.append(held.get("LICENSE", b"").decode())
    licences.append(f"Each Python library's licence is in its .dist-info folder in {LIBRARIES}.\n")
    return files | {"licences.txt": "\n\n".join(licences).encode()}


def python_bytes(files: dict[str, bytes]) -> int:
    """Add up the downloads that `worker.js` counts, which are all but the scripts."""
    names = [x for x in (LIBRARIES, *_PYODIDE_FILES.values()) if not x.endswith(".js")]
    return sum(len(files.get(name, b"")) for name in names)


def _libraries(downloads: Path) -> bytes:
    """Zip what goes in the browser's site-packages. Our notebooks, with their solutions, do not."""
    package = Path(minitvm.__file__).parent
    files = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in package.rglob("*.*")
        if path.is_file()
    }
    for path in downloads.glob("*.whl"):
        with zipfile.ZipFile(path) as wheel:
            files |= {name: wheel.read(name) for name in wheel.namelist()}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in sorted(files):
            if not _NEVER_LOADED.search(name):
                archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
