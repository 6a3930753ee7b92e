"""A module imports only what stands before it, and `import minitvm` stays light."""

import ast
import subprocess
import sys
from pathlib import Path

import minitvm

PACKAGE = Path(minitvm.__file__).parent
ORDER = [
    "errors", "ir", "ops", "infer", "text", "transform", "runtime", "interpreter", "vm",
    "loops", "native", "networks", "loco", "frontend", "budget", "views", "debug", "lessons",
    "magic", "course", "site", "cli", "__main__", "__init__",
]  # fmt: skip

# One-line conveniences on nodes, modules and places, which import inside the method.
LAZY = {
    ("ir/conveniences.py", "ops"),
    ("ir/conveniences.py", "text"),
    ("ir/module.py", "text"),
    ("ir/blame.py", "text"),
    ("vm/compiler.py", "native"),  # Only `target="llvm"` loads the back end.
}


def imported_layers(tree):
    for node in ast.walk(tree):
        names = []
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "Imports are absolute."
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        for top, *rest in (name.split(".") for name in names):
            if top == "minitvm":
                # Lessons use the compiler by its public names, as their readers do.
                yield (rest[0] if rest and rest[0] in ORDER else "vm"), node.col_offset > 0


def test_import_order():
    upward = set()
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE)
        own = ORDER.index(name.parts[0].removesuffix(".py"))
        for layer, lazy in imported_layers(ast.parse(path.read_text(encoding="utf-8"))):
            if ORDER.index(layer) > own:
                assert lazy, f"{name} imports {layer}"
                upward.add((name.as_posix(), layer))
    assert upward == LAZY


def test_the_debugging_tools_load_the_back_end_only_for_a_target():
    code = "import sys, minitvm.debug; assert 'minitvm.loops' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_the_package_loads_no_library_but_numpy():
    code = (
        "import sys, numpy; before = set(sys.modules); import minitvm;"
        "assert not {'minitvm.loops', 'minitvm.native'} & set(sys.modules);"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert set(loaded.stdout.split()) - sys.stdlib_module_names - {"numpy"} == {"minitvm"}


def test_the_other_parts_load_when_first_used():
    code = "import minitvm as mt; print(mt.debug.bisect.__name__, hasattr(mt, 'nothing'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "bisect",
        "False",
    ]
