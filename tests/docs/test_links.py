"""Everything that the docs point to exists, and so does every page that the tree points to."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = [*(path.parent.name for path in ROOT.glob("*/CMakeLists.txt")),
           "cmake", "deploy", "docs", "examples", "scripts"]
FILES = [*ROOT.glob("*.md"),
         *(path for folder in FOLDERS for path in (ROOT / folder).rglob("*") if path.is_file())]
TEXT = {path: path.read_text(errors="replace") for path in FILES}
PAGES = [path for path in FILES if path.suffix == ".md"]


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", TEXT[page])


def resolves(target, anchor):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(target)) if target in PAGES else []
    anchors = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
    return target.exists() and (not anchor or anchor in anchors)


def links_of(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)\s#]*)#?([^)\s]*)\)", prose_of(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def test_a_missing_file_or_heading_does_not_resolve():
    assert resolves(ROOT / "README.md", "limits")
    assert not resolves(ROOT / "README.md", "absent")
    assert not resolves(ROOT / "ABSENT.md", "")


def test_every_link_leads_to_a_file_and_a_heading():
    assert [f"{page.name}: {target}#{anchor}" for page in PAGES
            for target, anchor in links_of(page) if not resolves(target, anchor)] == []


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links_of(ROOT / "README.md")}
    manual = {page for page in PAGES if page.parent == ROOT or ROOT / "docs" in page.parents}
    assert manual - listed == {ROOT / "README.md"}


def test_every_page_that_code_or_config_names_exists():
    named = [(path, page, anchor) for path, text in TEXT.items()
             for page, anchor in re.findall(r"\b(docs/[\w/-]+\.md)#?([\w-]*)", text)]
    assert len(named) > 50
    assert [f"{path}: {page}" for path, page, anchor in named
            if not resolves(ROOT / page, anchor)] == []


def test_every_source_path_in_a_page_exists():
    named = [(page, path) for page in PAGES
             for path in re.findall(rf"`((?:{'|'.join(FOLDERS)})/[a-z0-9_./*-]*)`", prose_of(page))]
    assert len(named) > 50
    assert [f"{page.name}: {path}" for page, path in named if not any(ROOT.glob(path))] == []


def test_every_name_in_the_architecture_is_in_the_code():
    code = {word for path, text in TEXT.items() if path.suffix in (".h", ".cc", ".proto")
            for word in re.findall(r"\w+", re.sub(r"//.*", "", text))}
    spans = " ".join(re.findall(r"`([^`]+)`", prose_of(ROOT / "docs/architecture.md")))
    named = set(re.findall(r"\bk?[A-Z][a-z]\w*", spans))
    assert named and named - code == set()


def test_every_test_that_a_promise_cites_exists():
    defined = set()
    for path, text in TEXT.items():
        if ROOT / "tests" in path.parents:
            defined.update(re.findall(r"(?m)^def (test_\w+)", text))
            defined.update(map(".".join, re.findall(r"TEST(?:_F)?\((\w+),\s+(\w+)\)", text)))
    promises = TEXT[ROOT / "docs/operations/reliability.md"]
    cited = set(re.findall(r"`(test_\w+|[A-Z]\w+\.[A-Z]\w+)`", promises))
    assert cited and cited - defined == set()
