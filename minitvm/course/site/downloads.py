"""Fetch Python for the browser, its libraries and the editor, with the user's own npm and pip."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

PYODIDE = "314.0.8"
_FOR_PYODIDE = ["--python-version=3.14", "--platform=pyemscripten_2026_0_wasm32"]

WHEELS = {
    "hypothesis": "6.178.0",
    "lark": "1.3.1",
    "numpy": "2.6.0",
    "sortedcontainers": "2.4.0",
    "tqdm": "4.70.2",
}

EDITOR = {
    "@codemirror/autocomplete": "6.20.4",
    "@codemirror/commands": "6.11.2",
    "@codemirror/lang-python": "6.2.1",
    "@codemirror/language": "6.13.1",
    "@codemirror/state": "6.7.6",
    "@codemirror/streamparser": "6.0.0",
    "@codemirror/view": "6.44.5",
    "@lezer/common": "1.5.7",
    "@lezer/highlight": "1.2.5",
    "@lezer/lr": "1.4.14",
    "@lezer/python": "1.1.21",
    "@marijn/find-cluster-break": "1.0.4",
    "crelt": "1.0.7",
    "style-mod": "4.1.5",
    "w3c-keyname": "2.2.8",
}
"""CodeMirror, with every package that it imports."""


def fetch() -> Path:
    """Return a folder in the user's cache that has every wheel, and every npm package's tarball."""
    packages = [f"{name}@{version}" for name, version in {"pyodide": PYODIDE, **EDITOR}.items()]
    wheels = [f"{name}=={version}" for name, version in WHEELS.items()]
    pins = hashlib.sha256(repr([packages, wheels]).encode()).hexdigest()[:12]
    folder = user_cache_path("minitvm", ensure_exists=True) / f"browser-{pins}"
    if folder.exists():
        return folder
    if not (npm := shutil.which("npm")):
        raise OSError("npm is not on PATH. It comes with Node.js.")
    print(f"Fetching Python for the browser into {folder}", file=sys.stderr)
    with TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        _call("npm", [npm, "pack", "--ignore-scripts", f"--pack-destination={draft}", *packages])
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
        _call("pip", [*pip, *_FOR_PYODIDE, f"--dest={draft}", *wheels])
        if not folder.exists():  # Another build may have finished first.
            draft.rename(folder)
    return folder


def _call(tool: str, command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(f"{tool} failed. Is there a network? It said:\n{done.stderr[-1_000:]}")
