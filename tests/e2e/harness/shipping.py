"""The archive, the Debian package, and the image that the Dockerfile makes of it."""

import os
import re
import shutil
import socket
import subprocess

import pytest

from .machine import BERTH, ROOT, SANITIZED, clean_environment, missing

VERSION = re.search(r"project\(Berth VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
BASE_IMAGE = "berth-test/base"
BERTH_IMAGE = f"berth:{VERSION}"


def output_of(*command, stdin="", code=0, timeout=300, cwd=None, **env):
    """Standard output, or standard error if it is to fail."""
    result = subprocess.run([str(word) for word in command], input=stdin, capture_output=True,
                            text=True, env=clean_environment(**env), timeout=timeout, cwd=cwd)
    assert result.returncode == code, f"{command}:\n{result.stdout}{result.stderr}"
    return result.stderr if code else result.stdout


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def _require_built(pattern):
    if SANITIZED:
        pytest.skip("a sanitizer's build is never packaged")
    found = list(BERTH.parent.glob(pattern))
    if not found or os.path.getmtime(found[0]) < os.path.getmtime(BERTH):
        missing("needs a package of this build; run scripts/package")
    return found[0]


def require_package():
    return _require_built("berth_*.deb")


def require_archive():
    return _require_built("berth-*-linux-*.tar.gz")


def built_on_debian_12():
    with open("/etc/os-release") as release:
        return "VERSION_CODENAME=bookworm" in release.read()


def require_debian(version):
    """The tar file of a minimal Debian. That of Debian 13 has etcd too."""
    if SANITIZED:
        pytest.skip("scripts/test makes no Debian for a sanitizer's build")
    root = BERTH.parent / f"debian-{version}.tar"
    return root if root.exists() else missing(f"needs {root}; run scripts/test")


def build_image(host):
    """Gives a DockerHost BASE_IMAGE, BERTH_IMAGE, and the image that the examples name."""
    base = require_debian(12 if built_on_debian_12() else 13)
    context = host.folder / "context"
    context.mkdir()
    shutil.copy(require_package(), context)
    host.docker("import", base, BASE_IMAGE, timeout=300)
    host.import_image("busybox:stable")
    output_of("docker", "--config", host.folder / "client", "--host", f"unix://{host.socket}",
              "build", "--file", ROOT / "deploy/docker/Dockerfile", "--tag", BERTH_IMAGE,
              "--build-arg", f"BASE={BASE_IMAGE}", "--build-arg", "PACKAGE=given", context,
              DOCKER_BUILDKIT=1)
