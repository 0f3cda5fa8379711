"""Chromium, through playwright-core."""

import functools
import json
import shutil
import subprocess
from pathlib import Path

from .machine import ROOT, clean_environment, missing, require_program
from .waiting import TIMEOUT_SECONDS, wait_for


class Browser:
    """Has a method for each action in browser.js. start() gives a new, empty page."""

    def __init__(self):
        chromium = require_program("chromium")
        node = shutil.which("node") or missing("needs Node.js; run scripts/test")
        if not (ROOT / "node_modules/playwright-core").exists():
            missing("needs playwright-core; run scripts/test")
        self._process = subprocess.Popen(
            [node, Path(__file__).with_suffix(".js"), chromium], env=clean_environment(),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __getattr__(self, action):
        return functools.partial(self._ask, action)

    def _ask(self, *words):
        print(json.dumps(words), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline() or '{"error": "the browser exited"}')
        assert "error" not in answer, answer["error"]
        return answer["result"]

    def shows(self, *texts, within="main"):
        """Waits until one element that `within` selects has all the texts, and returns its own."""
        def found():
            return next((text for text in self.text(within) if all(t in text for t in texts)), None)
        return wait_for(found, lambda: f"{texts} in {within}: {self.text(within)}")

    def close(self):
        self._process.stdin.close()
        self._process.wait(TIMEOUT_SECONDS)
