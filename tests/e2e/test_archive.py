"""The archive, which needs nothing of its host but glibc 2.34."""

import re
import tarfile

import pytest

from harness import require_program, wait_for
from harness.gpus import build_stand_in_nvml
from harness.shipping import (built_on_debian_12, output_of, require_archive, require_debian,
                              require_package)

# Each host has these, from glibc or with it. RHEL 9 has the oldest of the versions that matter.
OF_THE_HOST = {"libc.so.6", "libm.so.6", "libresolv.so.2", "libpthread.so.0", "libgcc_s.so.1",
               "ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1"}
NEWEST = {"GLIBC": (2, 34), "GCC": (11, 0)}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    with tarfile.open(require_archive()) as archive:
        archive.extractall(folder)
    return folder


def test_it_is_small_and_brings_every_library_but_the_hosts_own(unpacked):
    assert require_archive().stat().st_size < 40_000_000
    libraries = list((unpacked / "lib/berth").iterdir())
    headers = output_of(require_program("objdump"), "-p", unpacked / "bin/berth", *libraries)
    assert set(re.findall(r"NEEDED\s+(\S+)", headers)) - {one.name for one in libraries} <= (
        OF_THE_HOST)
    assert not OF_THE_HOST & {one.name for one in libraries}
    assert (unpacked / "share/doc/berth/licenses/libstdc++6").exists()

    if not built_on_debian_12():
        pytest.skip("only a build on Debian 12 runs with glibc 2.34")
    for name, newest in NEWEST.items():
        needed = re.findall(rf"(?m) \d+ {name}_(\S+)$", headers)
        assert max(tuple(map(int, one.split("."))) for one in needed) <= newest


@pytest.mark.parametrize("debian, package", [(12, False), (13, False), (13, True)])
def test_it_runs_the_main_job_on_a_minimal_debian(shared_docker_host, tmp_path, debian, package):
    if debian == 12 and not built_on_debian_12():
        pytest.skip("a build needs the glibc of the system that made it, or a later one")
    host, image = shared_docker_host, f"berth-test/debian:{debian}"
    if not host.docker("images", "--quiet", image):
        host.docker("import", require_debian(debian), image, timeout=300)
    host.import_image("busybox:stable")
    host.docker("run", "--detach", "--name=debian", "--network=host",
                "--add-host=cp.test:127.0.0.1", f"--volume={host.socket}:/var/run/docker.sock",
                f"--volume={build_stand_in_nvml(tmp_path)}:/usr/lib/libnvidia-ml.so.1:ro",
                f"--volume={require_package() if package else require_archive()}:/download:ro",
                image, "sleep", "600")

    def inside(script, **options):
        return host.docker("exec", "debian", "sh", "-c", script, **options)
    inside("dpkg --install /download" if package else "tar -xf /download -C /usr")
    host.docker("exec", "--detach", "debian", "berth", "dev")
    wait_for(lambda: "1 connected" in inside("berth status", check=False), "the agent to join")
    inside("berth definition register /usr/share/berth/examples/hello.json")
    assert "Hello from Berth" in inside(
        "BERTH_INSECURE=1 berth run hello --wait --server cp.test:7400")
    assert "GPU-3" in inside("berth instance list --output json")
