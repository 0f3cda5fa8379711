"""The includes between the project's folders point one way, at every depth."""

import graphlib
import os
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

MAY_INCLUDE = {
    "base": set(),
    "protocol": {"base", "proto"},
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


def folder_graph(root):
    """Maps each folder to the other folders of the project that its own files include."""
    graph = defaultdict(set)
    for layer in MAY_INCLUDE:
        for source in sources(root, layer):
            folder = source.parent.relative_to(root).as_posix()
            graph[folder] |= {os.path.dirname(header)
                              for header in INCLUDE.findall(source.read_text())
                              if header.split("/")[0] in MAY_INCLUDE} - {folder}
    return graph


def find_cycle(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return sorted(set(error.args[1]))
    return []


def modules_reached_from(graph, folder):
    reached, unvisited = set(), [folder]
    while unvisited:
        new = graph.get(unvisited.pop(), set()) - reached
        reached |= new
        unvisited += new
    return sorted(other for other in reached if other.startswith("server/modules/"))


def write_includes(root, includes):
    for file, header in includes.items():
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_text(f'#include "{header}"\n')


def test_no_folders_include_each_other_in_a_cycle():
    assert find_cycle(folder_graph(ROOT)) == []


@pytest.mark.parametrize("includes, cycle", [
    ({"cli/a/a.cc": "cli/b/b.h", "cli/b/b.h": "cli/c/c.h", "cli/c/c.cc": "cli/a/a.h"},
     ["cli/a", "cli/b", "cli/c"]),
    ({"model/a.h": "model/jobs/b.h", "model/jobs/b.cc": "model/a.h"}, ["model", "model/jobs"]),
    ({"cli/a/a.cc": "cli/a/a.h", "cli/b/b.cc": "cli/a/a.h"}, []),
])
def test_a_cycle_is_found(tmp_path, includes, cycle):
    write_includes(tmp_path, includes)
    assert find_cycle(folder_graph(tmp_path)) == cycle


@pytest.mark.parametrize("kernel", ["server/rpc", "server/engine"])
def test_the_kernel_includes_no_module(kernel):
    graph = folder_graph(ROOT)
    assert graph[kernel]
    assert modules_reached_from(graph, kernel) == []


def test_a_module_that_the_kernel_includes_indirectly_is_found(tmp_path):
    write_includes(tmp_path, {"server/engine/engine.h": "server/config/settings.h",
                              "server/config/settings.h": "server/modules/logs/module.h"})
    assert modules_reached_from(folder_graph(tmp_path), "server/engine") == ["server/modules/logs"]


def test_each_module_is_listed_once_and_has_its_own_namespace():
    folders = sorted((ROOT / "server/modules").iterdir())
    listed = re.findall(r"(\w+)::Register,", (ROOT / "server/main/modules.cc").read_text())
    assert sorted(listed) == [folder.name for folder in folders]
    assert [source for folder in folders for source in sources(folder, "")
            if f"namespace berth::{folder.name} {{" not in source.read_text()] == []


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
