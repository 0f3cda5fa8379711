"""Prints docs/reference/limits.md, with each figure taken from the constant in limits.txt."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HEAD = """# Limits

`scripts/generate` writes this page from the constants that `scripts/lib/limits.txt` names.

These are the limits on size, count and rate that a client, an agent or a config can meet. Past one,
the error names it, unless the note says otherwise. Retention is set in the
[config](../operations/server.md#config). Only the server's speed limits the calls in a second."""

SIZES = {"TiB": 1 << 40, "GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10, "byte": 1}
TIMES = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
# A word in a constant's name, or in the type or function that makes it, gives its unit.
UNITS = {"bytes": (SIZES, 1), "kib": (SIZES, 1 << 10), "mib": (SIZES, 1 << 20),
         "seconds": (TIMES, 1), "minutes": (TIMES, 60), "hours": (TIMES, 3600)}
INITIALISER = re.compile(r"\b(\w+) (\w+)(?: =\s|(?=\{))([^;]*);")

Constants = dict[str, list[tuple[str, str]]]


def constants(root: Path) -> Constants:
    """Maps each name that the product's code initialises to its paths and expressions."""
    found: Constants = {}
    folders = [path.parent for path in root.glob("*/CMakeLists.txt") if path.parent.name != "tests"]
    for path in sorted(path for folder in folders for path in folder.rglob("*")):
        if path.suffix in (".h", ".cc"):
            for kind, name, value in INITIALISER.findall(path.read_text()):
                expression = kind + value if value.startswith("{") else value
                found.setdefault(name, []).append((str(path.relative_to(root)), expression))
    return found


def figure(name: str, expression: str) -> str:
    """Spells a constant's value in the largest unit that divides it."""
    arithmetic = re.sub(r"absl::\w+|'", "", re.sub(r"\w*\{([^}]*)\}", r"(\1)", expression))
    if not re.fullmatch(r"[\d\s()*<+-]+", arithmetic):
        raise ValueError(f"{name} is not plain arithmetic")
    value = eval(f"({arithmetic})")
    words = re.findall(r"[A-Za-z][a-z]+", f"{name} {expression}")
    units = [UNITS[word.lower()] for word in words if word.lower() in UNITS]
    if not units:
        return f"{value:,}"
    scale, factor = units[-1]
    count, unit = next((value * factor // size, unit)
                       for unit, size in scale.items() if value * factor % size == 0)
    return f"{count:,} {unit}{'s' if count != 1 and unit.islower() else ''}"


def row(line: str, known: Constants) -> str:
    constant, what, note = [*map(str.strip, line.split("|")), ""][:3]
    name, _, part_of_path = constant.partition(" in ")
    found = [one for one in known.get(name, []) if part_of_path in one[0]]
    if len(found) != 1:
        raise ValueError(f"limits.txt: '{constant}' must match one constant, and matches those in "
                         f"{[path for path, _ in found]}")
    return f"| {what} | {figure(name, found[0][1])} | {note} |"


def page() -> str:
    known, lines = constants(ROOT), [HEAD]
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line.startswith("## "):
            lines += ["", line, "", "| What | Limit | Note |", "|---|--:|---|"]
        elif line and not line.startswith("#"):
            lines.append(row(line, known))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
