"""Clients of the two wires that are simpler, and worse behaved, than any library would be."""

import contextlib
import http.client
import json
import socket
import struct


def call(server, operation, **request):
    """One call on the JSON wire. Raises ConnectionError if the server is stopping or has gone."""
    with contextlib.closing(http.client.HTTPConnection(server.http_address, timeout=60)) as link:
        link.request("POST", "/", json.dumps(request),
                     {"X-Amz-Target": f"AmazonEC2ContainerServiceV20141113.{operation}"})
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


class DeafClient:
    """Makes gRPC calls and never reads its socket, like a client that has been suspended."""

    _DATA, _HEADERS, _SETTINGS, _WINDOW_UPDATE = 0, 1, 4, 8
    _END_STREAM, _END_HEADERS = 1, 4
    _INITIAL_WINDOW_SIZE = 4
    _WIDE_OPEN = 1 << 30

    def __init__(self, server):
        host, port = server.grpc_address.rsplit(":", 1)
        self._socket = socket.socket()
        self._socket.settimeout(60)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self._socket.connect((host, int(port)))
        self._stream = -1
        # With HTTP/2's windows open, it is the server's socket that fills.
        self._socket.sendall(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
            + self._frame(self._SETTINGS, 0, 0,
                          struct.pack(">HI", self._INITIAL_WINDOW_SIZE, self._WIDE_OPEN))
            + self._frame(self._WINDOW_UPDATE, 0, 0, struct.pack(">I", self._WIDE_OPEN)))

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
            self._stream += 2
            frames += [self._frame(self._HEADERS, self._END_HEADERS, self._stream, headers),
                       self._frame(self._DATA, self._END_STREAM, self._stream, message)]
        self._socket.sendall(b"".join(frames))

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

    @staticmethod
    def _frame(kind, flags, stream, payload):
        return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload
