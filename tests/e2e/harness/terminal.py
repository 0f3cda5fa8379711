"""A program at a real pseudo-terminal."""

import fcntl
import os
import select
import struct
import subprocess
import termios

from .machine import clean_environment
from .waiting import wait_for


class Terminal:
    """Runs `command` with a terminal of 24 by 80. `screen` is every byte that it has drawn."""

    def __init__(self, command, env):
        self._outer, self._inner = os.openpty()
        self.screen = b""
        self.resize(24, 80)
        self.first_settings = self.settings()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)], env=clean_environment(**env),
            stdin=self._inner, stdout=self._inner, stderr=self._inner)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self._outer)
        os.close(self._inner)

    def settings(self):
        return termios.tcgetattr(self._outer)

    def resize(self, rows, columns):
        fcntl.ioctl(self._outer, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self._outer, keys.encode())

    def expect(self, text):
        wait_for(lambda: text.encode() in self._read(), lambda: f"{text!r} in {self.screen!r}")

    def wait(self):
        """Returns the exit code, which is negative for a signal."""
        wait_for(lambda: self._read() is not None and self.process.poll() is not None,
                 lambda: f"an exit after {self.screen!r}")
        self._read()
        return self.process.returncode

    def _read(self):
        while select.select([self._outer], [], [], 0)[0]:
            self.screen += os.read(self._outer, 65536)
        return self.screen
