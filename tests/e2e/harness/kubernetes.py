"""A real kube-apiserver, and a stand-in for the kubelet that it lacks."""

import base64
import json
import os
import secrets
import subprocess

from .machine import require_program, require_tool
from .process import Process
from .shipping import free_ports, output_of
from .waiting import wait_for


class Kubernetes:
    """etcd and kube-apiserver on loopback."""

    def __init__(self, folder):
        self._folder = folder
        self._config = folder / "kubeconfig"
        self._processes = []

    def start(self):
        client, peer, api = (f"127.0.0.1:{port}" for port in free_ports(3))
        key, certificate, tokens = (self._folder / name for name in ("key", "crt", "tokens"))
        output_of(require_program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes",
                  "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1",
                  "-keyout", key, "-out", certificate)
        token = secrets.token_hex(16)
        tokens.write_text(f"{token},test,1,system:masters\n")
        self._config.touch(mode=0o600)
        self._config.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {
                "server": f"https://{api}", "certificate-authority": str(certificate)}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))
        self._spawn("etcd", f"--data-dir={self._folder}/etcd", "--unsafe-no-fsync",
                    f"--listen-client-urls=http://{client}", f"--listen-peer-urls=http://{peer}",
                    f"--advertise-client-urls=http://{client}")
        self._spawn("kube-apiserver", f"--etcd-servers=http://{client}", "--bind-address=127.0.0.1",
                    "--advertise-address=127.0.0.1", f"--secure-port={api.split(':')[1]}",
                    "--endpoint-reconciler-type=none", f"--tls-cert-file={certificate}",
                    f"--tls-private-key-file={key}", f"--cert-dir={self._folder}",
                    f"--token-auth-file={tokens}", f"--service-account-issuer=https://{api}",
                    f"--service-account-key-file={key}", "--allow-privileged",
                    f"--service-account-signing-key-file={key}",
                    "--service-cluster-ip-range=10.96.0.0/24",
                    "--disable-admission-plugins=ServiceAccount")
        ready = [require_tool("kubectl"), "--kubeconfig", self._config, "get", "--raw", "/readyz"]
        wait_for(lambda: subprocess.run(ready, capture_output=True).returncode == 0,
                 "kube-apiserver", timeout=180)
        return self

    def _spawn(self, name, *flags):
        self._processes.append(
            Process([require_tool(name), *flags], self._folder / f"{name}.log").start())

    def close(self):
        for process in reversed(self._processes):
            process.kill()

    def run(self, tool, *words, **options):
        """helm or kubectl."""
        return output_of(require_tool(tool), *words, KUBECONFIG=self._config, HOME=self._folder,
                         **options)

    def get(self, namespace, name):
        return json.loads(self.run("kubectl", "-n", namespace, "get", name, "-o", "json"))


class Node:
    """Runs a pod's one container on a DockerHost, with the user, the rights and the files that a
    kubelet would give it. Every pod shares the host's network, where `service` is loopback."""

    NAME = "node-1"

    def __init__(self, host, kubernetes, namespace, service):
        self._host, self._kubernetes = host, kubernetes
        self._namespace, self._service = namespace, service

    def folder_of(self, volume_name):
        return self._host.folder / "volumes" / volume_name

    def run(self, pod, *flags):
        """Takes a pod's spec, and returns the output of `docker run FLAG...`."""
        [container] = pod["containers"]
        security = {**pod["securityContext"], **container["securityContext"]}
        env = {one["name"]: one.get("value", self.NAME) for one in container["env"]}
        dropped = security.get("capabilities", {}).get("drop", [])
        flags += ("--network=host", f"--add-host={self._service}:127.0.0.1",
                  f"--user={security['runAsUser']}:{security['runAsGroup']}",
                  *(f"--env={name}={value}" for name, value in env.items()),
                  *(f"--cap-drop={one}" for one in dropped),
                  f"--read-only={security.get('readOnlyRootFilesystem', False)}",
                  f"--privileged={security.get('privileged', False)}",
                  *(["--pid=host"] if pod.get("hostPID") else []))
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in container["volumeMounts"]:
            source = self._provide(container["name"], mount["name"], volumes.get(mount["name"], {}),
                                   security.get("fsGroup", 0))
            mode = "ro" if mount.get("readOnly") else "rw"
            flags += (f"--volume={source}:{mount['mountPath']}:{mode}",)
        words = container.get("command", []) + container.get("args", [])
        if "command" in container:
            flags += (f"--entrypoint={words.pop(0)}",)
        for name, value in env.items():
            words = [word.replace(f"$({name})", value) for word in words]
        return self._host.docker("run", *flags, container["image"], *words, timeout=120)

    def _provide(self, owner, name, volume, group):
        if volume.get("hostPath", {}).get("type") in ("Socket", "Directory"):
            return volume["hostPath"]["path"]
        folder = self.folder_of(f"{owner}-{name}")
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, 0, group)
        folder.chmod(0o2775)
        source = volume.get("secret") or volume.get("configMap")
        if source is None:
            return folder
        if "secret" in volume:
            stored = self._kubernetes.get(self._namespace, f"secret/{source['secretName']}")["data"]
            data = {key: base64.b64decode(value) for key, value in stored.items()}
        else:
            stored = self._kubernetes.get(self._namespace, f"configmap/{source['name']}")["data"]
            data = {key: value.encode() for key, value in stored.items()}
        for item in source.get("items", [{"key": key, "path": key} for key in data]):
            (folder / item["path"]).write_bytes(data[item["key"]])
            (folder / item["path"]).chmod(source["defaultMode"])
        return folder
