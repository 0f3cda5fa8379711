"""A FireLens router that speaks Fluent's Forward protocol, in place of Fluent Bit and Fluentd."""

import collections
import io
import subprocess
import tarfile

from .docker_host import busybox_tar
from .machine import ROOT, require_program

ROUTER_IMAGE = "berth-test/router:1"
# Like the real routers, it learns from the generated config where to listen.
LISTEN = """forward_router $(cat /fluent-bit/etc/fluent-bit.conf /fluentd/etc/fluent.conf 2>&- |
  awk '$1 ~ /^(unix_path|path|Listen|bind|[Pp]ort)$/ && seen++ < 3 {print $2}')"""


def import_router_image(host, folder):
    """Gives a DockerHost ROUTER_IMAGE, which is busybox with the program of forward_router.c."""
    program = folder / "forward_router"
    subprocess.run([require_program("gcc"), "-static", "-o", program,
                    ROOT / "tests/e2e/forward_router.c"], check=True)
    archive = io.BytesIO(busybox_tar())
    with tarfile.open(fileobj=archive, mode="a") as tar:
        tar.add(program, "./bin/forward_router")
    host.docker("import", "--change", "ENV PATH=/bin", "-", ROUTER_IMAGE, stdin=archive.getvalue())


def _take(stream, size):
    taken = stream.read(size)
    if len(taken) < size:
        raise EOFError
    return taken


def _unpack(stream):
    """Reads one value of MessagePack, of the kinds that Docker sends."""
    def number(size):
        return int.from_bytes(_take(stream, size), "big")

    kind = number(1)
    if kind < 0x80:
        return kind
    if kind < 0x90:
        return {_unpack(stream): _unpack(stream) for _ in range(kind - 0x80)}
    if kind < 0xA0:
        return [_unpack(stream) for _ in range(kind - 0x90)]
    if kind < 0xC0:
        return _take(stream, kind - 0xA0).decode()
    if kind == 0xC0:
        return None
    if kind in (0xD9, 0xDA):
        return _take(stream, number(kind - 0xD8)).decode()
    assert kind == 0xD7 and number(1) == 0, f"{kind:#x} does not begin an EventTime"
    return number(4) + number(4) / 1e9


def messages_in(output):
    """The whole messages in what the router has printed, each as (tag, time, record)."""
    connections = collections.defaultdict(bytes)
    for line in output.splitlines():
        connection, data = line.split()
        connections[connection] += bytes.fromhex(data)
    messages = []
    for stream in map(io.BytesIO, connections.values()):
        try:
            while True:
                messages.append(tuple(_unpack(stream)[:3]))
        except EOFError:
            pass
    return messages
