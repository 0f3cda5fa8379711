"""A virtual machine that scripts/test-vm has made the disk of. It has no network card."""

import base64
import json
import shlex
import socket
import tarfile

from .machine import BERTH, missing, require_program
from .process import Process
from .waiting import wait_for

# Software emulation makes everything some twenty times slower.
PATIENCE_SECONDS = 300


class Guest:
    """`files` appear in its /root under their own names. Its disk is left as it was."""

    def __init__(self, folder, files):
        image = BERTH.parent / "guest"
        if not (image / "disk").exists():
            missing("needs a disk; run scripts/test-vm")
        with tarfile.open(folder / "files.tar", "w") as bundle:
            for file in files:
                bundle.add(file, file.name)
        self._listener = socket.create_server(str(folder / "control"), family=socket.AF_UNIX)
        self._listener.settimeout(PATIENCE_SECONDS)
        self._qemu = Process([
            require_program("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "Nehalem", "-smp", "2",
            "-m", "3G", "-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio",
            "-snapshot", "-kernel", image / "kernel", "-initrd", image / "initrd",
            "-append", "root=/dev/vda rw console=ttyS0 mitigations=off",
            "-drive", f"file={image}/disk,format=raw,if=virtio",
            "-drive", f"file={folder}/files.tar,format=raw,if=virtio", "-device", "virtio-rng",
            "-chardev", f"socket,id=control,path={folder}/control", "-device", "virtio-serial",
            "-device", "virtserialport,chardev=control,name=control"], folder / "qemu.log")
        self._shell = None
        self.variables = {}

    def start(self):
        self._qemu.start()
        connection, _ = self._listener.accept()
        connection.settimeout(PATIENCE_SECONDS)
        self._shell = connection.makefile("rw")
        self._wait_for_boot()
        self.run("tar -xf /dev/vdb -C /root")
        return self

    def close(self):
        self._qemu.kill()
        self._listener.close()

    def run(self, script, check=True):
        """What a bash script prints, with its errors."""
        exports = "".join(f"export {name}={value}\n" for name, value in self.variables.items())
        print(base64.b64encode((exports + script).encode()).decode(), file=self._shell, flush=True)
        code, _, output = self._shell.readline().partition(" ")
        text = base64.b64decode(output).decode(errors="replace")
        assert code == "0" or not check, f"{script}\nexited with {code}:\n{text}"
        return text

    def write(self, path, text):
        self.run(f"printf %s {shlex.quote(text)} >{path}")

    def berth_json(self, words):
        return json.loads(self.run(f"berth {words} --output json"))

    def wait_for(self, condition, what):
        return wait_for(condition, what, timeout=PATIENCE_SECONDS)

    def reboot(self):
        self.run("systemd-run --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot")
        self._wait_for_boot()

    def _wait_for_boot(self):
        assert self._shell.readline() == "ready\n", self._qemu.output()
