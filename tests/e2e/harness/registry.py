"""Debian's docker-registry, with a password, inside a host's namespace."""

import base64
import io
import json
import secrets
import tarfile

from .docker_host import busybox_tar
from .machine import require_program
from .process import Process

ADDRESS = "127.0.0.1:5000"
USER, PASSWORD = "me", "secret"
# The password, hashed with bcrypt.
HTPASSWD = "$2b$04$6ZVyqLJ1DewW5rW0hv4uKOEJ8VY7WqJjAVDceTW8Tj7xJM/7Be8TW"


class Registry(Process):
    """`login` is a config.json that lets its user in."""

    def __init__(self, host, folder):
        folder.mkdir()
        (folder / "htpasswd").write_text(f"{USER}:{HTPASSWD}\n")
        (folder / "registry.yml").write_text(json.dumps({
            "version": "0.1", "http": {"addr": ADDRESS},
            "storage": {"filesystem": {"rootdirectory": str(folder / "images")}},
            "auth": {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}}))
        super().__init__(
            host.inside(require_program("docker-registry"), "serve", folder / "registry.yml"),
            folder / "registry.log")
        self.host = host
        self.login = folder / "config.json"
        self.login.write_text(json.dumps({"auths": {ADDRESS: {
            "auth": base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()}}}))

    def start(self):
        super().start()
        self.wait_for_log("listening on")
        return self

    def push(self, name, extra_mib=0):
        """Gives it an image unlike any other, which the host does not keep. Returns its name."""
        archive = io.BytesIO(busybox_tar())
        with tarfile.open(fileobj=archive, mode="a") as root:
            filling = secrets.token_bytes(16) + bytes(extra_mib << 20)
            entry = tarfile.TarInfo("filling")
            entry.size = len(filling)
            root.addfile(entry, io.BytesIO(filling))
        image = f"{ADDRESS}/{name}"
        previous = self.host.docker("images", "--quiet", f"{image}:latest")
        self.host.docker("import", "--change", "ENV PATH=/bin", "-", image,
                         stdin=archive.getvalue())
        pushed = self.host.docker("images", "--quiet", f"{image}:latest")
        self.host.docker("--config", self.login.parent, "push", image)
        if previous:
            self.host.docker("tag", previous, image)
        self.host.docker("rmi", pushed)
        return image

    def pulls_of(self, image):
        """How often it has told a client that had logged in what the image's tag stands for."""
        path = f"/v2/{image.removeprefix(ADDRESS + '/')}/manifests/latest"
        return sum(f'"HEAD {path} HTTP/1.1" 200' in line for line in self.output().splitlines())
