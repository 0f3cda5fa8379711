"""reference.py BERTH FOLDER: writes the references from the help, the protos and the metrics."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf.descriptor_pb2 import (DescriptorProto, FieldDescriptorProto,
                                            FileDescriptorProto, FileDescriptorSet)

ROOT = Path(__file__).resolve().parents[2]
# A place in a file's descriptor is a path of field numbers and indexes.
MESSAGES, SERVICES, MEMBERS = 4, 6, 2
HELP_FOLLOWS = "`scripts/generate` writes the rest of this page from `--help`."


def page(title: str, source: str, lines: Iterable[str]) -> str:
    return "\n".join([f"# {title}", "", f"`scripts/generate` writes this page from {source}.",
                      *lines, ""])


def table(headings: list[str], rows: Iterable[list[str]]) -> list[str]:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
    return ["", line(headings), "|---" * len(headings) + "|", *map(line, rows)]


def commands(berth: str, path: list[str]) -> Iterator[str]:
    # This gives every user the defaults that root has.
    text = subprocess.run([berth, *path, "--help"], capture_output=True, text=True, check=True,
                          env={"XDG_STATE_HOME": "/var/lib"}).stdout
    yield from ["", f"{'##' if len(path) < 2 else '###'} {' '.join(['berth', *path])}", "",
                "```text", text.rstrip(), "```"]
    if listed := re.search(r"\nCommands:\n(.*?)\n\n", text, re.DOTALL):
        for name in re.findall(r"^  (\S+)", listed[1], re.MULTILINE):
            yield from commands(berth, [*path, name])


def command_line(berth: str) -> str:
    """Keeps the written start of the page, and replaces the help below it."""
    written, _ = (ROOT / "docs/reference/cli.md").read_text().split(HELP_FOLLOWS)
    return "\n".join([written + HELP_FOLLOWS, *commands(berth, []), ""])


def compiled(folder: str) -> list[FileDescriptorProto]:
    files = sorted((ROOT / "proto" / folder).glob("*.proto"))
    with tempfile.NamedTemporaryFile() as output:
        subprocess.run(["protoc", f"--proto_path={ROOT / 'proto'}", "--include_source_info",
                        f"--descriptor_set_out={output.name}", *map(str, files)], check=True)
        return list(FileDescriptorSet.FromString(output.read()).file)


def comments(file: FileDescriptorProto) -> dict[tuple[int, ...], str]:
    return {tuple(place.path): " ".join(place.leading_comments.split())
            for place in file.source_code_info.location}


def type_of(field: FieldDescriptorProto, owner: DescriptorProto) -> str:
    name: str = field.type_name.rsplit(".", 1)[-1]
    if any(nested.name == name and nested.options.map_entry for nested in owner.nested_type):
        return "map"
    if name == "Struct":
        return "object"
    one = (f"[{name}](#{name.lower()})" if name
           else str(FieldDescriptorProto.Type.Name(field.type)).removeprefix("TYPE_").lower())
    return f"list of {one}" if field.label == FieldDescriptorProto.LABEL_REPEATED else one


def config() -> Iterator[str]:
    for file in compiled("berth/config/v1"):
        said = comments(file)
        for index, message in enumerate(file.message_type):
            yield from ["", f"## {message.name}", "", said[MESSAGES, index]]
            yield from table(["Key", "Type", "Meaning"], (
                [f"`{field.json_name}`", type_of(field, message), said[MESSAGES, index, MEMBERS, n]]
                for n, field in enumerate(message.field)))


def api() -> Iterator[str]:
    files = compiled("berth/v1")
    homes = {f".berth.v1.{message.name}": file.name
             for file in files for message in file.message_type}
    for file in files:
        said = comments(file)
        for index, service in enumerate(file.service):
            yield from ["", f"## berth.v1.{service.name}", "", said[SERVICES, index], "",
                        "Each method links to the file that documents its fields."]
            yield from table(["Method", "What it does"], (
                [f"[{method.name}](../../proto/{homes[method.input_type]})"
                 + (" (stream)" if method.server_streaming else ""),
                 said[SERVICES, index, MEMBERS, n]] for n, method in enumerate(service.method)))


def metrics() -> list[str]:
    """Wherever the server names a metric, its help follows."""
    sources = "".join(path.read_text() for path in sorted((ROOT / "server").rglob("*.cc")))
    found = re.findall(r'(\w+)\(\s*"(berth_\w+)",((?:\s*"[^"]*")+)', sources)
    kinds = {"Set": "gauge", "Gauge": "gauge", "Count": "counter", "Counters": "counter",
             "Histograms": "histogram"}
    return table(["Metric", "Type", "Meaning"], (
        [f"`{name}`", kinds[maker], "".join(re.findall(r'"([^"]*)"', pieces))]
        for maker, name, pieces in sorted(found, key=lambda one: one[1])))


def write(berth: str, folder: Path) -> None:
    pages = {"cli": command_line(berth),
             "config": page("The server's config", "proto/berth/config", config()),
             "api": page("The gRPC API", "proto/berth/v1", api()),
             "metrics": page("Metrics", "the server's source", metrics())}
    for name, text in pages.items():
        (folder / f"{name}.md").write_text(text)


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
