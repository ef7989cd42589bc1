"""The manual against the programs: its flags exist, and its links hold."""

import re
import subprocess

import pytest

from harness import ROOT
from released.surface import commands_of

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def read(name):
    return (ROOT / name).read_text()


def without_code(text):
    return re.sub(r"```.*?```", "", text, flags=re.S)


@pytest.mark.parametrize("name", ["syncd", "syncctl"])
def test_examples_use_real_flags(programs, name):
    commands = dict(commands_of(programs, name))
    for page in PAGES:
        for command, taken in commands.items():
            for rest in re.findall(rf"\b{name} {command} ([^`|\n]*)", page.read_text()):
                assert set(re.findall(r"--[\w-]+", rest)) <= taken, f"{page}: {command} {rest}"


def test_links_and_dev_commands():
    def anchors(page):
        titles = re.findall(r"^#+ (.+)", without_code(page.read_text()), re.M)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    offered = re.findall(r"^(\w+)(?: \|.*)?\)$", read("dev"), re.M)
    for page in PAGES:
        text = page.read_text()
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code(text)):
            target = page.parent / path if path else page
            assert target.exists(), f"{page}: {path}"
            assert not anchor or anchor in anchors(target), f"{page}: {path}#{anchor}"
        assert set(re.findall(r"\./dev (\w+)", text)) <= set(offered), page
    assert [page for page in ROOT.glob("docs/**/*.md")
            if f"({page.relative_to(ROOT)})" not in read("README.md")] == []


def test_links_hold_in_the_installed_manual(build, tmp_path):
    subprocess.run(["make", "-s", "install-data-local", "install-docDATA", f"docdir={tmp_path}"],
                   cwd=build, check=True)
    pages = list(tmp_path.rglob("*.md"))
    assert len(pages) == len(PAGES)
    for page in pages:
        for path in re.findall(r"\]\((?!https?:)([^)#]+)", without_code(page.read_text())):
            assert (page.parent / path).exists(), f"{page}: {path}"
