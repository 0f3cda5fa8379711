"""The manual's references are current, and its links lead somewhere."""

import re

from harness import BERTH, ROOT, require_program
from harness.shipping import output_of

PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def test_the_references_are_what_their_sources_give(tmp_path):
    require_program("protoc")
    output_of("/usr/bin/python3", "-B", ROOT / "scripts/lib/reference.py", BERTH, tmp_path)
    made = {page.name: page.read_text() for page in tmp_path.iterdir()}
    assert "### berth task list" in made["cli.md"] and "[RunTask]" in made["api.md"]
    stale = [name for name in made if made[name] != (ROOT / "docs/reference" / name).read_text()]
    assert stale == [], "run scripts/generate"


def test_every_link_leads_to_a_file_and_a_heading_and_every_page_has_one():
    broken, reached = [], set()
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if path:
                reached.add(target)
            headings = re.findall(r"(?m)^#+ (.*)", prose_of(target)) if target in PAGES else []
            anchors = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {link}")
    assert broken == []
    assert set(PAGES) - reached == {ROOT / "README.md"}
