"""What is committed is enough: a clone builds, runs its example, and installs."""

import os
import re
import shutil

import pytest

from harness import BERTH, ROOT, missing, require_program
from harness.machine import MAY_SUDO, SANITIZED
from harness.shipping import VERSION, output_of


def test_a_clone_runs_the_quickstart_and_installs(tmp_path):
    if not (ROOT / ".git").exists() or SANITIZED:
        pytest.skip("needs a git checkout, and an ordinary build for the compiler's cache")
    if os.geteuid() != 0 and not MAY_SUDO:
        missing("needs sudo, for a private Docker engine")
    clone = tmp_path / "a clone"
    output_of(require_program("git"), "clone", ROOT.as_uri(), clone)
    # With this build's options, nearly every object comes from the compiler's cache.
    options = re.findall(r"(?m)^(?:BERTH_WERROR|CMAKE_CXX_COMPILER_LAUNCHER):.*",
                         (BERTH.parent / "CMakeCache.txt").read_text())
    output_of("cmake", "-S", clone, "-B", clone / "build", "-G", "Ninja",
              *(f"-D{option}" for option in options))
    assert "Hello from Berth" in output_of(clone / "scripts/quickstart", timeout=850,
                                           DOCKER_HOST=f"unix://{tmp_path}/no-engine.sock")

    prefix = tmp_path / "prefix"
    output_of("cmake", "--install", clone / "build", "--prefix", prefix)
    shutil.rmtree(clone)
    assert output_of(prefix / "bin/berth", "version") == f"berth {VERSION}\n"
    hello = prefix / "share/berth/examples/hello.json"
    assert "hello is valid" in output_of(prefix / "bin/berth", "definition", "check", hello)
