"""Stand-ins for NVIDIA's driver and its container toolkit."""

import subprocess

from .machine import ROOT, clean_environment, require_program

# The program by which Docker knows, when it starts, that it can pass GPUs to containers.
TOOLKIT = "nvidia-container-runtime-hook"


def build_stand_in_nvml(folder):
    library = folder / "libnvidia-ml.so.1"
    subprocess.run([require_program("gcc"), "-shared", "-fPIC", "-o", library,
                    ROOT / "tests/e2e/stand_in_nvml.c"], env=clean_environment(), check=True)
    return library


def install_toolkit(host):
    """Gives a DockerHost a toolkit that does nothing. Its engine finds that at its next start."""
    (host.folder / "bin").mkdir(exist_ok=True)
    (host.folder / "bin" / TOOLKIT).write_text("#!/bin/sh\n")
    (host.folder / "bin" / TOOLKIT).chmod(0o755)
