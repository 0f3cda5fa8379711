"""The only way out of a test's network namespace."""

import contextlib
import ctypes
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

CLONE_NEWNET = 0x40000000


def enter(path):
    """Moves this thread to a network namespace. The threads and programs that it starts follow."""
    with open(path) as handle:
        if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def socket_in(namespace):
    """A TCP socket that belongs to a network namespace, and can be used from outside it."""
    def make():
        enter(f"/run/netns/{namespace}")
        return socket.socket()
    # setns moves only the calling thread, which then ends.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(make).result()


def _hang_up(*sockets):
    for one in sockets:
        with contextlib.suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)


class Relay:
    """Makes loopback addresses of ours, "a,b", answer inside a namespace too, until it is cut."""

    def __init__(self, namespace, addresses):
        self._open = threading.Event()
        self._open.set()
        self._sockets = []
        for address in addresses.split(","):
            host, port = address.rsplit(":", 1)
            listener = socket_in(namespace)
            self._sockets.append(listener)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((host, int(port)))
            listener.listen()
            threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def cut(self):
        """Like a pulled cable: nothing gets through, and neither side is told."""
        self._open.clear()

    def mend(self):
        self._open.set()

    def close(self):
        _hang_up(*self._sockets)
        self.mend()
        for one in self._sockets:
            one.close()

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                inside, _ = listener.accept()
                try:
                    outside = socket.create_connection(listener.getsockname())
                except OSError:
                    inside.close()
                    continue
                self._sockets += [inside, outside]
                for ends in ((inside, outside), (outside, inside)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self._open.wait()
                sink.sendall(data)
        self._open.wait()
        _hang_up(source, sink)
