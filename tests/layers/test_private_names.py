"""Private names are unique within a library and namespace, whose files may be compiled as one.

The compiler sees only today's batches, and would take two functions of one name for overloads.
"""

import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

UNNAMED_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.M | re.S)
NOT_CODE = re.compile(r'R"(\w*)\(.*?\)\1"|^template <[^\n]*>$|std::function<[^\n]*?\)>',
                      re.M | re.S)
# Relies on clang-format: only a namespace's own members begin in the first column.
DECLARATION = re.compile(r"^(?!TEST|INSTANTIATE|static_assert|using [\w: ]+;)\w[^=({;\n]*?"
                         r"(?<![\w:])(\w+)(?: final|\[\w*\])?(?: =|\(| ?\{| :|;).*", re.M)


def private_declarations(source):
    code = "".join(UNNAMED_NAMESPACE.findall(NOT_CODE.sub("T", source.read_text())))
    return {match[1]: match[0] for match in DECLARATION.finditer(code)}


def clashes(folder):
    declared = defaultdict(dict)
    for source in sorted(folder.rglob("*.cc")):
        namespace = re.findall(r"^namespace (berth[\w:]*) \{", source.read_text(), re.M)[-1:]
        for name, line in private_declarations(source).items():
            declared[(*namespace, name)][source.relative_to(folder).as_posix()] = line

    def is_one_alias(lines):
        return len(set(lines)) == 1 and min(lines).startswith(("using ", "namespace "))

    return [f"{name[-1]} is in {' and '.join(lines)}" for name, lines in declared.items()
            if len(lines) > 1 and not is_one_alias(lines.values())]


def test_no_library_has_a_private_name_twice():
    folders = {target.parent for pattern in ("*/CMakeLists.txt", "tests/*/CMakeLists.txt")
               for target in ROOT.glob(pattern)} - {ROOT / "tests"}
    assert {ROOT / "server", ROOT / "tests/engine"} <= folders
    # Each fuzzer is a program of its own.
    found = {str(folder): clashes(folder) for folder in folders - {ROOT / "tests/fuzz"}}
    assert {folder: names for folder, names in found.items() if names} == {}


@pytest.mark.parametrize("one, other, name", [
    ("constexpr int kMax = 1;", "constexpr int kMax = 1;", "kMax"),
    ('constexpr char kType[] = "a";', 'constexpr char kType[] = "b";', "kType"),
    ("int Parse(bool text) {}", "template <class T>\nstd::vector<T> Parse(int text) {}", "Parse"),
    ("class Run final : public Base {};", "struct Run {};", "Run"),
    ("using Record = Task;", "using Record = Service;", "Record"),
    ("using Record = Task;", "using Record = Task;", None),
    ("void One::Run() {}", "void Other::Run() {}", None),
])
def test_a_clash_is_found(tmp_path, one, other, name):
    for file, code in (("a.cc", one), ("b.cc", other)):
        (tmp_path / file).write_text(f"namespace {{\n{code}\n}}  // namespace\n")
    assert clashes(tmp_path) == ([f"{name} is in a.cc and b.cc"] if name else [])
