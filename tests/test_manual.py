"""The manual's links lead somewhere, and its snippets use the commands and the API as they are."""

import ast
import inspect
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
import typer

import geosam3d as gs
from geosam3d.batch import read_manifest
from geosam3d.cli import app
from geosam3d.export.exporter import Exporter

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMANDS = typer.main.get_command(app).commands
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def blocks(page, *languages):
    return [code for language, code in BLOCK.findall(page.read_text("utf-8")) if language in languages]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_a_file_and_its_heading(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in prose(PAGES[0])] == []


@each_page
def test_commands_parse(page):
    for line in "".join(blocks(page, "sh", "")).splitlines():
        if line.startswith("geosam3d "):
            _, name, *arguments = shlex.split(line, comments=True)
            COMMANDS[name].make_context(name, arguments)


@each_page
def test_python_snippets_name_what_there_is_and_fit_its_signature(page):
    known = {"gs": gs, "scene": gs.Scene, "scene.export": Exporter, "gs.Scene": gs.Scene}
    for node in ast.walk(ast.parse("".join(blocks(page, "python")))):
        if isinstance(node, ast.ImportFrom):
            assert all(hasattr(import_module(node.module), each.name) for each in node.names), ast.unparse(node)
        member = node.func if isinstance(node, ast.Call) else node
        if isinstance(member, ast.Attribute) and (owner := known.get(ast.unparse(member.value))):
            found = getattr(owner, member.attr)
            if isinstance(node, ast.Call):
                instance = [None] if inspect.isclass(owner) and inspect.isfunction(found) else []
                inspect.signature(found).bind(*instance, *node.args, **{each.arg: None for each in node.keywords})


@pytest.mark.parametrize("language", ["csv", "yaml"])
def test_the_manifests_are_read(tmp_path, language):
    [text] = blocks(ROOT / "docs" / "batch.md", language)
    (path := tmp_path / f"clips.{language}").write_text(text)
    assert read_manifest(path)[0].objects
