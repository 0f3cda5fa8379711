"""The other end of a webhook."""

import base64
import hmac
import http.server
import json
import threading
import time
from typing import NamedTuple

from .waiting import wait_for


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def event(self):
        return json.loads(self.body)

    def is_signed_with(self, secret):
        """Verifies it as the Standard Webhooks specification says."""
        timestamp = self.headers["webhook-timestamp"]
        signed = f"{self.headers['webhook-id']}.{timestamp}.".encode() + self.body
        digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
        is_fresh = abs(time.time() - int(timestamp)) < 300
        signatures = self.headers["webhook-signature"].split()
        return is_fresh and f"v1,{base64.b64encode(digest).decode()}" in signatures


class Receiver:
    """An HTTP server on loopback, which keeps its port when it is closed and started again."""

    def __init__(self, tls=None):
        self.accepted = []
        self.status = 204
        self.awake = threading.Event()  # While this is clear, requests get no answer.
        self.awake.set()
        self.port = 0
        self._tls = tls
        self._server = None

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}/hook"

    def start(self):
        receiver = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.awake.wait()
                status = receiver.status
                if status < 300:
                    receiver.accepted.append(Post(self.path, dict(self.headers), body))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def close(self):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()

    def wait_for(self, count):
        """Returns the posts that it has accepted, once there are at least this many."""
        wait_for(lambda: len(self.accepted) >= count, lambda: f"{count} posts, not {self.accepted}")
        return list(self.accepted)
