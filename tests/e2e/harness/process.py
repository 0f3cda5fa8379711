"""Programs that run beside a test."""

import re
import signal
import subprocess

from .machine import clean_environment
from .waiting import TIMEOUT_SECONDS, wait_for


class Process:
    """A program that can be started, killed and started again. Its output goes to two files."""

    def __init__(self, command, log_path, env=None):
        self.command = command
        self.env = env or {}
        self.log_path = log_path
        self.output_path = log_path.with_suffix(".out")
        self._process = None
        self._log_start = 0

    @property
    def pid(self):
        return self._process.pid

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    def start(self):
        assert not self.running
        with open(self.log_path, "ab") as log, open(self.output_path, "ab") as output:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                [str(word) for word in self.command], env=clean_environment(**self.env),
                stdin=subprocess.DEVNULL, stdout=output, stderr=log)
        return self

    def log(self):
        """Standard error since the latest start."""
        return self.log_path.read_bytes()[self._log_start:].decode(errors="replace")

    def output(self):
        """Standard output."""
        return self.output_path.read_text(errors="replace")

    def peak_memory_mib(self):
        with open(f"/proc/{self.pid}/status") as status:
            return int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) // 1024

    def wait_for_log(self, pattern):
        """Returns the match of a regular expression in log(), or fails if the program ends."""
        def matched():
            was_running = self.running
            match = re.search(pattern, self.log())
            assert match or was_running, f"it exited without logging {pattern!r}:\n{self.log()}"
            return match
        return wait_for(matched, f"{pattern!r} in {self.log_path.name}")

    def wait(self, timeout=TIMEOUT_SECONDS):
        """Returns the exit code, which is negative for a signal."""
        return self._process.wait(timeout)

    def send_signal(self, number):
        self._process.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        """Asks for a clean stop, and returns the exit code."""
        self.send_signal(number)
        return self.wait()

    def kill(self):
        """kill -9, if it is running."""
        if self.running:
            self.stop(signal.SIGKILL)

    def restart(self):
        """kill -9, and a new start."""
        self.kill()
        return self.start()
