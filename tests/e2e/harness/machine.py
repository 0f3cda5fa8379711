"""What tests need from the machine that they run on, and what happens when it is not there."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
SHARED = ROOT.parent / "shared"
BERTH = Path(os.environ.get("BERTH_BINARY", ROOT / "build/berth"))
OLD_BERTH = os.environ.get("BERTH_OLD_BINARY")
TOOLS = Path(os.environ.get("BERTH_TOOLS", Path.home() / ".cache/berth/tools"))

MAY_SUDO = os.environ.get("BERTH_TEST_SUDO") == "1"
KILL_ROUNDS = int(os.environ.get("BERTH_KILL_ROUNDS", 6))
FAULT_ROUNDS = int(os.environ.get("BERTH_FAULT_ROUNDS", 1))
# A sanitizer holds on to freed memory, so a process's size then says nothing.
SANITIZED = "ASAN_OPTIONS" in os.environ

# Debian's programs, and not those of the same name that a developer has put before them.
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def missing(reason):
    """Skips the test. In CI, where scripts/test has installed everything, fails it."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require_program(name):
    """The path of a program from a Debian package."""
    return shutil.which(name, path=SYSTEM_PATH) or missing(f"needs {name}; run scripts/test")


def require_tool(name):
    """The path of a program from conda-forge: aws, tofu, grpcurl, buf, traefik or their python3."""
    path = TOOLS / "bin" / name
    if not path.exists():
        missing(f"needs {path}; scripts/test installs it if micromamba is on the PATH")
    return str(path)


def require_release():
    """The path of the last release's `berth`."""
    if not (OLD_BERTH and Path(OLD_BERTH).exists()):
        missing("needs the last release's berth, which scripts/test builds if the checkout has the "
                "commit that scripts/lib/release.sh names")
    return OLD_BERTH


def require_root():
    if os.geteuid() != 0:
        missing("needs root, to make network namespaces")


def require_docker():
    require_root()
    for program in ("dockerd", "docker", "ip", "iptables", "nsenter", "busybox", "curl"):
        require_program(program)


def require_shared(relative_path):
    """A path in the optional reference data beside the checkout. Its absence is always a skip."""
    path = SHARED / relative_path
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative_path}")
    return path


def clean_environment(**extra):
    """Ours, without whatever could point a program at a real server, engine, proxy or account."""
    kept = {name: value for name, value in os.environ.items()
            if not name.startswith(("BERTH_", "AWS_", "DOCKER_", "TF_"))
            and not name.lower().endswith("_proxy")}
    return {**kept, "PATH": SYSTEM_PATH, "DOCKER_CONFIG": "/nonexistent",
            **{name: str(value) for name, value in extra.items()}}


def aws_environment(endpoint_url, **extra):
    """For AWS's tools: dummy keys, a loopback endpoint, no metadata service and no user's files."""
    return clean_environment(**{
        "AWS_ENDPOINT_URL": endpoint_url, "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_PAGER": "",
        "AWS_REGION": "us-east-1", "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull, **extra})
