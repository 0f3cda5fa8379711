"""The chart, with the real helm and kube-apiserver, and its pods in the real image."""

import contextlib
import json
import re

import pytest
import yaml

from harness import ROOT, TOOLS, require_program, require_tool, wait_for
from harness.kubernetes import Kubernetes, Node
from harness.machine import SYSTEM_PATH
from harness.shipping import VERSION, build_image, output_of

CHART = ROOT / "deploy/helm"
MONITORING = ",".join(f"monitoring.{setting}" for setting in (
    "serviceMonitor.enabled=true", "serviceMonitor.keySecret=viewer", "prometheusRule.enabled=true",
    "dashboard.enabled=true"))


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with contextlib.closing(Kubernetes(tmp_path_factory.mktemp("kubernetes"))) as cluster:
        yield cluster.start()


def install(kubernetes, namespace, *settings):
    return kubernetes.run("helm", "upgrade", "--install", "berth", CHART, "--namespace", namespace,
                          "--create-namespace", *(f"--set={one}" for one in settings))


def pod_of(workload):
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]


def test_it_is_clean_and_has_the_version_of_the_program():
    output_of(require_tool("helm"), "lint", "--strict", CHART, "--kube-version=1.25.0", "--set",
              f"agent.enabled=true,backup.enabled=true,{MONITORING}")
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == VERSION
    assert f"berth:{VERSION}" in (ROOT / "deploy/docker/compose.yaml").read_text()


@pytest.mark.parametrize("setting, complaint", [
    ("server.storage.size=lots", "/server/storage/size"),
    ("agent.enable=true", "'enable' not allowed"),
    ("backup.keep=0", "/backup/keep"),
    ("monitoring.serviceMonitor.enabled=true", "keySecret is empty, and /metrics needs a key"),
])
def test_a_wrong_value_is_named(setting, complaint):
    assert complaint in output_of(require_tool("helm"), "template", CHART, "--set", setting, code=1)


def test_the_plain_manifests_are_current_and_apply(kubernetes):
    manifests = ROOT / "deploy/kubernetes/berth.yaml"
    rendered = output_of(ROOT / "scripts/lib/render-manifests", PATH=f"{SYSTEM_PATH}:{TOOLS}/bin")
    assert manifests.read_text() == rendered, "run scripts/generate"
    assert "kind: Secret" not in rendered
    kubernetes.run("kubectl", "create", "namespace", "berth")
    applied = kubernetes.run("kubectl", "-n", "berth", "apply", "--validate=strict",
                             "-f", manifests)
    assert "statefulset.apps/berth created" in applied


def test_an_upgrade_keeps_the_keys_and_restarts_only_for_a_new_config(kubernetes):
    def state():
        names = ["secret/berth-keys", "secret/berth-ca"]
        return ([kubernetes.get("upgrade", name)["data"] for name in names],
                kubernetes.get("upgrade", "statefulset/berth")["spec"]["template"])
    assert "kubectl -n upgrade exec berth-0 -- berth status" in install(kubernetes, "upgrade")
    keys, template = state()
    install(kubernetes, "upgrade", "tls.extraHosts={berth.example.com,192.0.2.1}")
    assert state() == (keys, template)
    install(kubernetes, "upgrade", "server.config.historyDays=3")
    assert state()[0] == keys and state()[1] != template
    kubernetes.run("helm", "uninstall", "berth", "--namespace", "upgrade")
    install(kubernetes, "upgrade")
    assert state() == (keys, template)


def test_the_server_and_its_backups_pass_the_restricted_pod_security_standard(kubernetes):
    install(kubernetes, "strict", "backup.enabled=true", "agent.enabled=true")
    kubernetes.run("kubectl", "label", "namespace", "strict",
                   "pod-security.kubernetes.io/enforce=restricted")

    def admit(workload, code=0):
        spec = pod_of(kubernetes.get("strict", workload))
        spec["volumes"].append({"name": "data", "emptyDir": {}})
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}
        return kubernetes.run("kubectl", "-n", "strict", "create", "--dry-run=server", "-f", "-",
                              stdin=json.dumps(pod), code=code)
    assert "created" in admit("statefulset/berth")
    assert "created" in admit("cronjob/berth-backup")
    assert "violates PodSecurity" in admit("daemonset/berth-agent", code=1)


def test_monitoring_installs_with_the_rules_and_the_dashboard_whole(kubernetes, tmp_path):
    for kind in ("ServiceMonitor", "PrometheusRule"):
        plural = f"{kind.lower()}s"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        kubernetes.run("kubectl", "create", "-f", "-", stdin=json.dumps({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.monitoring.coreos.com"},
            "spec": {"group": "monitoring.coreos.com", "scope": "Namespaced",
                     "names": {"kind": kind, "plural": plural},
                     "versions": [{"name": "v1", "served": True, "storage": True,
                                   "schema": {"openAPIV3Schema": schema}}]}}))
    kubernetes.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
    install(kubernetes, "watched", MONITORING)
    rules = yaml.safe_load((ROOT / "deploy/monitoring/alerts.yaml").read_text())
    assert kubernetes.get("watched", "prometheusrule/berth")["spec"] == rules
    dashboard = kubernetes.get("watched", "configmap/berth-dashboard")["data"]["berth.json"]
    assert dashboard == (ROOT / "deploy/monitoring/dashboard.json").read_text()
    monitor = kubernetes.get("watched", "servicemonitor/berth")["spec"]
    service = kubernetes.get("watched", "service/berth")
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "berth"
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]


def test_its_pods_answer_their_probes_run_a_task_and_take_backups(kubernetes, shared_docker_host):
    host = shared_docker_host
    build_image(host)
    install(kubernetes, "live", "backup.enabled=true,backup.keep=2", "server.config.historyDays=3",
            f"agent.enabled=true,agent.dockerSocket={host.socket}",
            f"agent.dockerRoot={host.folder}/data,agent.privileged=false")
    node = Node(host, kubernetes, "live", service="berth.live.svc")
    server = pod_of(kubernetes.get("live", "statefulset/berth"))
    node.run(server, "--detach", "--name=server")

    [container] = server["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    for name in ("startupProbe", "readinessProbe", "livenessProbe"):
        probe = container[name]["httpGet"]
        url = f"{probe['scheme'].lower()}://127.0.0.1:{ports[probe['port']]}{probe['path']}"
        # A kubelet does not check the certificate either.
        wait_for(lambda: host.run(require_program("curl"), "--insecure", "--silent", "--write-out",
                                  "%{http_code}", url, check=False).endswith("200"),
                 lambda: f"{name}:\n{host.docker('logs', 'server')}")

    def berth(*words):
        return host.docker("exec", "server", "berth", *words)
    kubernetes.run("kubectl", "-n", "live", "create", "secret", "generic", "berth-join-token",
                   "--from-file=token=/dev/stdin", stdin=berth("token", "create") + "\n")
    agent = pod_of(kubernetes.get("live", "daemonset/berth-agent"))
    # Node gives every pod the host's network, and a state folder of the test's own.
    assert agent["hostNetwork"]
    [state] = [one["hostPath"]["path"] for one in agent["volumes"] if one["name"] == "state"]
    assert {"name": "state", "mountPath": state} in agent["containers"][0]["volumeMounts"]
    node.run(agent, "--detach", "--name=agent")
    wait_for(lambda: Node.NAME in berth("instance", "list"), "the agent to join")
    berth("definition", "register", "/usr/share/berth/examples/hello.json")
    assert "Hello from Berth" in berth("run", "hello", "--wait")

    backups = node.folder_of("backup-backups")
    backups.mkdir()
    for year in (2001, 2002):
        (backups / f"berth-{year}.backup").touch()
    node.run(pod_of(kubernetes.get("live", "cronjob/berth-backup")), "--rm")
    older, newest = sorted(backups.iterdir())
    assert older.name == "berth-2002.backup"
    assert re.fullmatch(r"berth-\d{8}T\d{6}Z\.backup", newest.name) and newest.stat().st_size > 0
