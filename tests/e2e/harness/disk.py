"""A disk that stalls, fails and loses power, for one server."""

import contextlib
import os


class FaultyDisk:
    """Steers disk_shim.c. Start the server with `env`."""

    def __init__(self, library, folder):
        folder.mkdir()
        self._folder = folder
        self.env = {"LD_PRELOAD": library, "DISK_SHIM_DIR": folder}

    @contextlib.contextmanager
    def stalled(self):
        (self._folder / "stall").touch()
        try:
            yield
        finally:
            (self._folder / "stall").unlink()

    def fail_next_sync(self, suffix):
        (self._folder / f"fail{suffix}").touch()

    def unsynced(self, server):
        """For each log that has unsynced bytes, their range."""
        ranges = {}
        for log in server.data_dir.glob("db/*.log"):
            note = self._folder / f"{log.name}.synced"
            ranges[log] = range(int(os.readlink(note)) if note.is_symlink() else 0,
                                log.stat().st_size)
        return {log: span for log, span in ranges.items() if span}

    def cut_power(self, server, dice):
        """Kills the server, and tears off what it had not synced. Returns whether there was any."""
        server.kill()
        torn = self.unsynced(server)
        for log, span in torn.items():
            os.truncate(log, dice.choice(span))
        return bool(torn)
