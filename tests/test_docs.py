"""The docs say what the code does."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

import minitvm as mt
from minitvm import debug, errors, loops, views
from minitvm.ops.registry import OPS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("notebooks/*.md"))]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "name", ["README.md", "docs/reference.md", "docs/backend.md", "docs/llm.md"]
)
def test_examples(name):
    registered = dict(OPS)
    try:
        result = doctest.testfile(str(ROOT / name), module_relative=False, encoding="utf-8")
    finally:
        OPS.clear()
        OPS.update(registered)
    assert result.attempted
    assert not result.failed


def test_every_public_name_is_documented():
    text = read("docs/reference.md") + read("docs/relay.md") + read("docs/backend.md")
    names = [
        *loops.__all__,
        *mt.__all__,
        *mt.nn.__all__,
        *mt.transform.__all__,
        *debug.__all__,
        *views.__all__,
    ]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []


def test_the_operator_table():
    rows = re.findall(r"^\| ([a-z]+) \| (`.*`) \|$", read("docs/relay.md"), re.MULTILINE)
    listed = {name: pattern for pattern, names in rows for name in names.replace("`", "").split()}
    assert listed == {name: op.pattern.name.lower() for name, op in OPS.items()}


def test_the_table_of_limits():
    listed = re.findall(r"\| ([\d,]+) \|$", read("docs/relay.md"), re.MULTILINE)
    assert listed == [f"{value:,}" for name, value in vars(errors).items() if "MAX_" in name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_need_no_activated_environment_and_suit_powershell(page):
    text = page.read_text(encoding="utf-8")
    blocks = "".join(re.findall(r"(?s)```sh\n(.*?)```", text)).splitlines()
    commands = blocks + re.findall(r"`([^`\n]+)`", text)
    bare = r"(python|pip|pytest|ruff|mypy|jupyter|minitvm) [\w-]|.*&&"
    assert [command for command in commands if re.match(bare, command)] == []


def test_the_teaching_guide_covers_every_notebook():
    guide = read("docs/teaching.md")
    assert [path.name for path in ROOT.glob("notebooks/*.ipynb") if path.name not in guide] == []


@pytest.mark.parametrize("name", ["ir.scopes", "transform.fusion_groups", "loops", "loops.bounds"])
def test_worked_examples_in_the_source(name):
    result = doctest.testmod(importlib.import_module(f"minitvm.{name}"))
    assert result.attempted and not result.failed
