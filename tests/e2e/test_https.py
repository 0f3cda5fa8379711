"""The HTTP port under TLS, byte by byte: what the AWS tools and browsers rely on."""

import contextlib
import re
import socket
import ssl

import pytest

HEALTH = b"GET /healthz HTTP/1.1\r\n\r\n"
CLOSE = b"Connection: close\r\n"


@pytest.fixture
def secured():
    return True


@contextlib.contextmanager
def connect(server):
    """A connection whose end is an error unless the server has sent TLS's close_notify."""
    context = ssl.create_default_context(cafile=server.ca_file)
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    host, port = server.http_address.rsplit(":", 1)
    with socket.create_connection((host, int(port)), timeout=30) as plain:
        with context.wrap_socket(plain, server_hostname=host, suppress_ragged_eofs=False) as secure:
            yield secure


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def test_pipelined_requests_are_all_answered_and_the_session_ends_cleanly(server):
    with connect(server) as connection:
        # Together they fill several TLS records.
        connection.sendall(HEALTH * 2000 + b"GET /healthz HTTP/1.1\r\n" + CLOSE + b"\r\n")
        assert read_to_end(connection).count(b"HTTP/1.1 200 OK\r\n") == 2001


def test_a_response_of_several_records_arrives_whole(server):
    with connect(server) as connection:
        request = f"GET /metrics HTTP/1.1\r\nAuthorization: {server.key.basic}\r\n"
        connection.sendall(request.encode() + CLOSE + b"\r\n")
        head, body = read_to_end(connection).split(b"\r\n\r\n", 1)
    assert len(body) == int(re.search(rb"Content-Length: (\d+)", head)[1]) > 16384


def test_a_body_that_is_held_back_is_invited(server):
    with connect(server) as connection:
        connection.sendall(b"POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n"
                           + CLOSE + b"\r\n")
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"{}")
        assert read_to_end(connection).startswith(b"HTTP/1.1 4")


def test_a_refusal_reaches_a_client_that_sends_its_whole_body_first(server):
    with connect(server) as connection:
        connection.sendall(b"POST / HTTP/1.1\r\nContent-Length: 8000000\r\n\r\n" + b"x" * 8_000_000)
        assert read_to_end(connection).startswith(b"HTTP/1.1 413 ")


def test_a_client_that_leaves_before_its_handshake_ends_does_not_disturb_others(server):
    host, port = server.http_address.rsplit(":", 1)
    for sent in (b"", b"\x16", b"\x16\x03\x01\x00\x04junk"):
        with socket.create_connection((host, int(port))) as plain:
            plain.sendall(sent)
    with connect(server) as connection:
        connection.sendall(HEALTH)
        assert connection.recv(1000).startswith(b"HTTP/1.1 200 OK\r\n")
