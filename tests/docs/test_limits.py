"""The table of limits gives the figures that the code has."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LIMITS = runpy.run_path(ROOT / "scripts/lib/limits.py")


def test_the_table_is_what_the_constants_give():
    made = LIMITS["page"]()
    assert "| A gRPC request | 4 MiB |" in made
    assert (ROOT / "docs/reference/limits.md").read_text() == made, "run scripts/generate"


@pytest.mark.parametrize("name, expression, figure", [
    ("kMaxTasks", "5'000'000", "5,000,000"),
    ("kMaxRefusalsPerSecond", "200", "200"),
    ("max_body_bytes", "size_t{1} << 20", "1 MiB"),
    ("kMaxBytesPerCall", "(128 << 10) - 1", "131,071 bytes"),
    ("kMaxMemoryMib", "32 << 20", "32 TiB"),
    ("kMaxSeconds", "24 * 3600", "1 day"),
    ("kMaxWait", "absl::Seconds(120)", "2 minutes"),
    ("kMaxWait", "seconds{5}", "5 seconds"),
])
def test_a_figure_has_the_unit_of_its_constant(name, expression, figure):
    assert LIMITS["figure"](name, expression) == figure


def test_a_row_must_name_exactly_one_constant():
    known = {"kMax": [("server/keys.h", "1"), ("server/tags.h", "2")]}
    assert LIMITS["row"]("kMax in tags | Tags | A note", known) == "| Tags | 2 | A note |"
    for line in ("kMax | Tags", "kMax in jobs | Tags", "kGone | Tags"):
        with pytest.raises(ValueError, match="must match one constant"):
            LIMITS["row"](line, known)
