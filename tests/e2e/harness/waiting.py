"""Tests wait for a condition, and never for a length of time."""

import time

from .machine import SANITIZED

# Generous, since it only has to end a test that has already failed. An unoptimised build with ASan
# takes minutes to work off a full queue.
TIMEOUT_SECONDS = 600 if SANITIZED else 60


def wait_for(condition, what, timeout=TIMEOUT_SECONDS):
    """Calls `condition` until it returns something true, and returns that.

    `what` completes "waiting for ...". It may be a function, to describe how things stand by then.
    """
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(
                f"gave up after {timeout}s of waiting for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return result
