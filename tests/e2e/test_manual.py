"""The manual's generated references are current."""

from harness import BERTH, ROOT, require_program
from harness.shipping import output_of


def test_the_references_are_what_their_sources_give(tmp_path):
    require_program("protoc")
    output_of("/usr/bin/python3", "-B", ROOT / "scripts/lib/reference.py", BERTH, tmp_path)
    made = {page.name: page.read_text() for page in tmp_path.iterdir()}
    assert "### berth task list" in made["cli.md"] and "[RunTask]" in made["api.md"]
    stale = [name for name in made if made[name] != (ROOT / "docs/reference" / name).read_text()]
    assert stale == [], "run scripts/generate"
