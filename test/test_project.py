"""Rules for the repository as a whole: its names, and its manual."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[1]
PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md"))]


def test_no_two_public_classes_share_a_name():
    homes = defaultdict(list)
    for package in ("afpose_core", "afpose_ros"):
        for path in (REPOSITORY / package).rglob("*.py"):
            for node in ast.parse(path.read_text()).body:
                if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                    homes[node.name].append(str(path.relative_to(REPOSITORY)))
    assert "PoseEstimator" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("page", sorted(REPOSITORY.glob("docs/*.md")), ids=lambda page: page.name)
def test_each_source_path_in_the_manual_exists(page):
    pattern = r"(?<![\w/])(?:afpose_core|afpose_ros|benchmarks|config|test)/[\w/.]*\w"
    paths = re.findall(pattern, page.read_text())
    assert [path for path in paths if not (REPOSITORY / path).exists()] == []
