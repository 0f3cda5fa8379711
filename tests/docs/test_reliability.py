"""docs/operations/reliability.md gives the figures that the code has, and cites tests that exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROMISES, LIMITS = (ROOT / "docs/operations/reliability.md").read_text().split("\n## Limits\n")
SOURCES = [path for folder in ROOT.glob("*/CMakeLists.txt") if folder.parent.name != "tests"
           for path in folder.parent.rglob("*") if path.suffix in (".h", ".cc")]

# In bytes and seconds: as the table writes them, and as the code names them.
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40,
         "s": 1, "min": 60, "h": 3600, "day": 86400, "days": 86400}
NAMED_UNITS = {"Mib": 1 << 20, "Seconds": 1, "Minutes": 60, "Hours": 3600, "Days": 86400}


def value_of(file, name):
    """`file` is as much of the end of a path as it takes to name one."""
    [path] = [path for path in SOURCES if str(path).endswith(f"/{file}")]
    [expression] = re.findall(rf"\w {name}(?: =\s|(?=\{{))([^;]*);", path.read_text())
    expression = re.sub(r"absl::(\w+)", lambda unit: f"{NAMED_UNITS[unit[1]]}*", expression)
    expression = re.sub(r"\w*\{([^}]*)\}", r"(\1)", expression).replace("'", "")
    assert re.fullmatch(r"[\d\s()*<+-]+", expression), f"{name} is not plain arithmetic"
    unit = next((size for suffix, size in NAMED_UNITS.items() if name.endswith(suffix)), 1)
    return eval(expression) * unit


def check(figures, constants):
    stated = [int(number.replace(",", "")) * UNITS[unit]
              for number, _, unit in (figure.partition(" ") for figure in figures.split("; "))]
    actual = [value_of(file, name)
              for file, names in (group.split(": ") for group in constants.split("; "))
              for name in re.findall(r"`(\w+)`", names)]
    assert stated == actual


ROWS = [[cell.strip() for cell in line.split("|")[3:5]]
        for line in LIMITS.splitlines() if line.startswith("|")][2:]


@pytest.mark.parametrize("figures, constants", ROWS)
def test_a_limit_is_its_constant(figures, constants):
    check(figures, constants)


def test_the_table_is_read_and_a_wrong_figure_is_found():
    assert len(ROWS) > 50
    with pytest.raises(AssertionError):
        check("4 KiB", "grpc_server.h: `kMaxRequestBytes`")


def test_every_cited_test_exists():
    defined = set()
    for path in (ROOT / "tests").rglob("*test*.*"):
        if path.suffix in (".py", ".cc"):
            text = path.read_text()
            defined.update(re.findall(r"^def (test_\w+)", text, re.MULTILINE))
            defined.update(map(".".join, re.findall(r"TEST(?:_F)?\((\w+),\s+(\w+)\)", text)))
    cited = set(re.findall(r"`(test_\w+|[A-Z]\w+\.[A-Z]\w+)`", PROMISES))
    assert cited and cited <= defined
