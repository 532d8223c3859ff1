"""Each link in a Markdown file, and each page that the source names, leads somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = ["benchmarks", "docs", "examples", "include", "python", "scripts", "src", "tests", "topi"]
FILES = [*ROOT.iterdir(), *(file for folder in FOLDERS for file in (ROOT / folder).rglob("*"))]
PAGES = sorted(file for file in FILES if file.suffix == ".md")
SOURCES = [
    file
    for file in FILES
    if file.is_file() and file.suffix in {"", ".c", ".cc", ".cmake", ".h", ".py", ".toml", ".txt"}
]


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Those that stay in the repository, with the page's own name filled in."""
    found = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [page.name + link if link[0] == "#" else link for link in found if ":" not in link]


def leads_somewhere(link, folder):
    path, _, anchor = link.partition("#")
    return (folder / path).exists() and (not anchor or anchor in anchors(folder / path))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    assert not [link for link in links(page) if not leads_somewhere(link, page.parent)]


def test_the_source_names_only_pages_that_exist():
    named = [
        (file, link)
        for file in SOURCES
        for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text("latin-1"))
    ]
    assert named
    assert not [(file, link) for file, link in named if not leads_somewhere(link, ROOT)]


@pytest.mark.parametrize(
    ("index", "folder"), [("README.md", "docs"), ("docs/internals/README.md", "docs/internals")]
)
def test_an_index_lists_every_page_of_its_folder(index, folder):
    index = ROOT / index
    listed = {index.parent / link for link in links(index)}
    assert not set((ROOT / folder).glob("*.md")) - listed - {index}
