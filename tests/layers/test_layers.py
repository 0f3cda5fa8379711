"""The arrows between the project's folders point one way."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

MAY_INCLUDE = {
    "base": set(),
    "protocol": {"base"},
    "codec": {"base", "proto"},
    "model": {"base", "protocol", "proto"},
    "scheduler": {"base", "protocol", "proto", "model"},
    "storage": {"base", "proto", "model"},
    "server": {"base", "protocol", "proto", "codec", "model", "scheduler", "storage"},
    "agent": {"base", "protocol", "proto"},
    "cli": {"base", "protocol", "proto", "codec", "model", "scheduler",
            "storage", "server", "agent"},
}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def sources(root, layer):
    return sorted(path for path in (root / layer).rglob("*") if path.suffix in (".h", ".cc"))


def layer_of(root, source, header):
    """The folder that an include reaches into, or None for another project's header."""
    if header.startswith("."):
        header = os.path.relpath(source.parent / header, root)
    folder = header.split("/")[0]
    if folder == "berth":
        return "proto"
    return folder if folder in MAY_INCLUDE or folder == "tests" else None


def forbidden_includes(root):
    return [f"{source.relative_to(root)} includes {header}"
            for layer, allowed in MAY_INCLUDE.items()
            for source in sources(root, layer)
            for header in INCLUDE.findall(source.read_text())
            if layer_of(root, source, header) not in {None, layer, *allowed}]


def test_no_file_includes_what_its_layer_forbids():
    assert forbidden_includes(ROOT) == []


def test_every_library_has_a_rule():
    libraries = {path.parent.name for path in ROOT.glob("*/CMakeLists.txt")}
    assert "base" in libraries
    assert libraries - {"proto", "tests"} <= set(MAY_INCLUDE)


@pytest.mark.parametrize("file, header", [
    ("scheduler/placement/fit/fit.cc", "storage/store.h"),
    ("agent/sync.h", "model/state.h"),
    ("base/log.cc", "berth/v1/task.pb.h"),
    ("model/state.cc", "../server/main/server.h"),
    ("server/main/server.cc", "tests/server/world.h"),
])
def test_a_forbidden_include_is_found(tmp_path, file, header):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f'#include <map>\n#include "base/log.h"\n#include "{header}"\n')
    assert forbidden_includes(tmp_path) == [f"{file} includes {header}"]
