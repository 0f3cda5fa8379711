"""A real kube-apiserver, and a stand-in for the kubelet that it lacks."""

import base64
import json
import os
import secrets
import subprocess

from .machine import BERTH, SYSTEM_PATH, require_program, require_tool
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
                    "--disable-admission-plugins=ServiceAccount", "--authorization-mode=RBAC")
        self._api, self._certificate = f"https://{api}", certificate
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

    def run_job(self, namespace):
        """Runs the command of the namespace's one Job on this machine, under the Job's account."""
        [job] = self.get(namespace, "jobs")["items"]
        pod = job["spec"]["template"]["spec"]
        [container] = pod["containers"]
        account = self._folder / f"account-{namespace}"
        account.mkdir(exist_ok=True)
        (account / "ca.crt").write_bytes(self._certificate.read_bytes())
        (account / "token").write_text(
            self.run("kubectl", "-n", namespace, "create", "token", pod["serviceAccountName"]))
        output_of(*container["command"], *container["args"], API_SERVER=self._api,
                  ACCOUNT_FOLDER=account, PATH=f"{BERTH.parent}:{SYSTEM_PATH}",
                  **{one["name"]: one.get("value", "") for one in container["env"]})


class Node:
    """Runs a pod's one container on a DockerHost, with the user, the rights and the files that a
    kubelet would give it. A pod shares the host's network, where `service` is loopback."""

    NAME = "node-1"

    def __init__(self, host, kubernetes, namespace, service):
        self._host, self._kubernetes = host, kubernetes
        self._namespace, self._service = namespace, service

    def folder_of(self, volume_name):
        return self._host.folder / "volumes" / self._namespace / volume_name

    def run(self, pod, *flags, name=None, among="containers"):
        """Takes a pod's spec, and returns the output of `docker run FLAG...`."""
        [container] = pod[among]
        pod_name = name or container["name"]
        security = {**pod["securityContext"], **container["securityContext"]}
        fields = {"spec.nodeName": self.NAME, "metadata.name": pod_name}
        env = {one["name"]: one.get("value") or fields[one["valueFrom"]["fieldRef"]["fieldPath"]]
               for one in container["env"]}
        dropped = security.get("capabilities", {}).get("drop", [])
        flags += (*self._network(pod_name),
                  f"--user={security['runAsUser']}:{security['runAsGroup']}",
                  *(f"--env={name}={value}" for name, value in env.items()),
                  *(f"--cap-drop={one}" for one in dropped),
                  f"--read-only={security.get('readOnlyRootFilesystem', False)}",
                  f"--privileged={security.get('privileged', False)}",
                  *(["--pid=host"] if pod.get("hostPID") else []))
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in container["volumeMounts"]:
            source = self._provide(pod_name, mount["name"], volumes.get(mount["name"], {}),
                                   security.get("fsGroup", 0))
            mode = "ro" if mount.get("readOnly") else "rw"
            flags += (f"--volume={source}:{mount['mountPath']}:{mode}",)
        words = container.get("command", []) + container.get("args", [])
        if "command" in container:
            flags += (f"--entrypoint={words.pop(0)}",)
        for variable, value in env.items():
            words = [word.replace(f"$({variable})", value) for word in words]
        return self._host.docker("run", *flags, container["image"], *words, timeout=120)

    def probe(self, pod, kind, address="127.0.0.1"):
        """Whether a probe of the pod's container passes."""
        [container] = pod["containers"]
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        probe = container[kind]["httpGet"]
        url = f"{probe['scheme'].lower()}://{address}:{ports[probe['port']]}{probe['path']}"
        # A kubelet does not check the certificate either.
        return self._host.run(require_program("curl"), "--insecure", "--silent", "--write-out",
                              "%{http_code}", url, check=False).endswith("200")

    def _network(self, pod_name):
        return ["--network=host", f"--add-host={self._service}:127.0.0.1"]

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


class NodeOfReplicas(Node):
    """Each of the three pods of the StatefulSet `berth` has an address on a bridge, where the host
    is GATEWAY. In every pod, a Service's name resolves to those of them that it selects."""

    GATEWAY = "192.0.2.1"
    ADDRESSES = {f"berth-{ordinal}": f"192.0.2.{10 + ordinal}" for ordinal in range(3)}

    def __init__(self, host, kubernetes, namespace):
        super().__init__(host, kubernetes, namespace, service=None)
        host.docker("network", "create", "--subnet=192.0.2.0/24", f"--gateway={self.GATEWAY}",
                    namespace)

    def _network(self, pod_name):
        address = self.ADDRESSES.get(pod_name)
        flags = ["--network", *([self._namespace, f"--ip={address}"] if address else ["host"])]
        template = self._kubernetes.get(self._namespace, "statefulset/berth")["spec"]["template"]
        for service in self._kubernetes.get(self._namespace, "services")["items"]:
            host_name = f"{service['metadata']['name']}.{self._namespace}.svc"
            for name, selected in self.ADDRESSES.items():
                labels = {**template["metadata"]["labels"],
                          "statefulset.kubernetes.io/pod-name": name}
                if service["spec"]["selector"].items() <= labels.items():
                    flags.append(f"--add-host={host_name}:{selected}")
        return flags
