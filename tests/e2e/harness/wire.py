"""Clients of the two wires that are simpler, and worse behaved, than any library would be."""

import contextlib
import http.client
import json
import socket
import struct
import threading

from .waiting import TIMEOUT_SECONDS, wait_for


def call(server, operation, **request):
    """One call on the JSON wire. Raises ConnectionError if the server is stopping or has gone."""
    return receive(send(server, operation, request))


def send(server, operation, request, timeout=TIMEOUT_SECONDS):
    """The first half of a call. Returns what receive() takes."""
    link = http.client.HTTPConnection(server.http_address, timeout=timeout)
    link.request("POST", "/", json.dumps(request),
                 {"X-Amz-Target": f"AmazonEC2ContainerServiceV20141113.{operation}"})
    return link


def receive(link):
    with contextlib.closing(link):
        try:
            response = link.getresponse()
            body = response.read()
        except http.client.HTTPException as error:
            raise ConnectionError from error
    if response.status == 503:
        raise ConnectionError(body)
    if response.status != 200:
        raise AssertionError(body.decode())
    return json.loads(body)


def ids_of(arns):
    return [arn.rsplit("/", 1)[1] for arn in arns]


def run_tasks(server, **fields):
    """Runs the definition "job", and returns the tasks' ids."""
    response = call(server, "RunTask", taskDefinition="job", **fields)
    assert response["failures"] == []
    return ids_of(task["taskArn"] for task in response["tasks"])


def list_tasks(server, **filters):
    """Sorted ids, by default of the live tasks."""
    ids, page = [], {}
    while True:
        response = call(server, "ListTasks", maxResults=1000, **filters, **page)
        ids += ids_of(response["taskArns"])
        if "nextToken" not in response:
            return sorted(ids)
        page = {"nextToken": response["nextToken"]}


class RawClient:
    """Makes gRPC calls without waiting. If `deaf`, it never reads, as if it had been suspended."""

    _DATA, _HEADERS, _SETTINGS, _WINDOW_UPDATE = 0, 1, 4, 8
    _END_STREAM, _END_HEADERS = 1, 4
    _MAX_CONCURRENT_STREAMS, _INITIAL_WINDOW_SIZE = 3, 4
    _WIDE_OPEN = 1 << 30

    def __init__(self, server, deaf):
        host, port = server.grpc_address.rsplit(":", 1)
        self._socket = socket.socket()
        self._socket.settimeout(TIMEOUT_SECONDS)
        if deaf:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self._socket.connect((host, int(port)))
        self._made = self._answered = 0
        self._allowed = None
        # With HTTP/2's windows open, it is the server's socket that fills.
        self._socket.sendall(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
            + self._frame(self._SETTINGS, 0, 0,
                          struct.pack(">HI", self._INITIAL_WINDOW_SIZE, self._WIDE_OPEN))
            + self._frame(self._WINDOW_UPDATE, 0, 0, struct.pack(">I", self._WIDE_OPEN)))
        if not deaf:
            threading.Thread(target=self._discard_replies, daemon=True).start()

    def close(self):
        self._socket.close()

    def call(self, method, request=b"", times=1):
        """`request` is an encoded message."""
        headers = b"".join(
            bytes([0, len(name)]) + name.encode() + bytes([len(value)]) + value.encode()
            for name, value in [(":method", "POST"), (":scheme", "http"), (":authority", "test"),
                                (":path", f"/berth.v1.ControlPlane/{method}"),
                                ("content-type", "application/grpc"), ("te", "trailers")])
        message = struct.pack(">BI", 0, len(request)) + request
        frames = []
        for _ in range(times):
            stream = 2 * self._made + 1
            self._made += 1
            frames += [self._frame(self._HEADERS, self._END_HEADERS, stream, headers),
                       self._frame(self._DATA, self._END_STREAM, stream, message)]
        self._socket.sendall(b"".join(frames))

    def room(self):
        """How many more calls the server lets this connection have open."""
        return wait_for(lambda: self._allowed, "the server's limit") - self._made + self._answered

    def nudge(self):
        """Soon raises ConnectionError if the server has hung up."""
        self._socket.sendall(self._frame(self._WINDOW_UPDATE, 0, 0, struct.pack(">I", 1)))

    def stuck_bytes(self):
        """How much the server has written to its socket that cannot be delivered."""
        ports = self._socket.getpeername()[1], self._socket.getsockname()[1]
        ends = [f":{port:04X}" for port in ports]
        for table in ("tcp", "tcp6"):
            with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{table}") as sockets:
                for _, local, remote, _, queues, *_ in map(str.split, sockets):
                    if [local[-5:], remote[-5:]] == ends:
                        return int(queues.split(":")[0], 16)
        return 0

    def _discard_replies(self):
        with contextlib.suppress(OSError), self._socket.makefile("rb") as frames:
            while len(head := frames.read(9)) == 9:
                kind, flags = head[3:5]
                payload = frames.read(int.from_bytes(head[:3], "big"))
                self._answered += kind == self._HEADERS and flags & self._END_STREAM
                if kind == self._SETTINGS:
                    settings = dict(struct.iter_unpack(">HI", payload))
                    self._allowed = settings.get(self._MAX_CONCURRENT_STREAMS, self._allowed)

    @staticmethod
    def _frame(kind, flags, stream, payload):
        return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload
