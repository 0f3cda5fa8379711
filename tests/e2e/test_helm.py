"""The chart, with the real helm and kube-apiserver, and its pods in the real image."""

import base64
import contextlib
import json
import re
import types

import pytest
import yaml

from harness import ROOT, TOOLS, require_program, require_tool, wait_for
from harness.etcd import Etcd
from harness.kubernetes import Kubernetes, Node, NodeOfReplicas
from harness.machine import SYSTEM_PATH
from harness.shipping import BERTH_IMAGE, VERSION, build_image, output_of

CHART = ROOT / "deploy/helm"
MONITORING = ",".join(f"monitoring.{setting}" for setting in (
    "serviceMonitor.enabled=true", "serviceMonitor.keySecret=viewer", "prometheusRule.enabled=true",
    "dashboard.enabled=true"))
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
ON_ETCD = "etcd.endpoints={etcd.example.com:2379}"
THREE = f"{ON_ETCD},server.replicas=3"


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with contextlib.closing(Kubernetes(tmp_path_factory.mktemp("kubernetes"))) as cluster:
        yield cluster.start()


@pytest.fixture
def host(shared_docker_host):
    """A DockerHost that has the image."""
    if not shared_docker_host.docker("images", "--quiet", BERTH_IMAGE):
        build_image(shared_docker_host)
    return shared_docker_host


def install(kubernetes, namespace, *settings, code=0):
    notes = kubernetes.run("helm", "upgrade", "--install", "berth", CHART, "--namespace", namespace,
                           "--create-namespace", *(f"--set={one}" for one in settings), code=code)
    if code == 0:
        kubernetes.run_job(namespace)
    return notes


def agents_on(host):
    return (f"agent.enabled=true,agent.dockerSocket={host.socket},"
            f"agent.dockerRoot={host.folder}/data,agent.privileged=false")


def make_secret(kubernetes, namespace, name, texts):
    kubernetes.run("kubectl", "-n", namespace, "create", "-f", "-", stdin=json.dumps(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": texts}))


def pod_of(workload):
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]


@pytest.mark.parametrize("servers", ["server.replicas=1", THREE])
def test_it_is_clean_and_has_the_version_of_the_program(servers):
    output_of(require_tool("helm"), "lint", "--strict", CHART, "--kube-version=1.25.0", "--set",
              f"agent.enabled=true,backup.enabled=true,{MONITORING},{servers}")
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == VERSION
    assert f"berth:{VERSION}" in (ROOT / "deploy/docker/compose.yaml").read_text()


@pytest.mark.parametrize("setting, complaint", [
    ("server.storage.size=lots", "/server/storage/size"),
    ("agent.enable=true", "'enable' not allowed"),
    ("backup.keep=0", "/backup/keep"),
    ("monitoring.serviceMonitor.enabled=true", "keySecret is empty, and /metrics needs a key"),
    ("server.replicas=0", "/server/replicas"),
    ("server.replicas=3", "server.replicas is 3, but etcd.endpoints is empty"),
    ("server.config.etcd.leaseSeconds=5", "server.config.etcd is given, but etcd.endpoints is"),
    ("etcd.endpoints={etcd.example.com}", "/etcd/endpoints/0"),
    (f"{ON_ETCD},etcd.user=berth", "only one of etcd.user and etcd.passwordSecret"),
    (f"{ON_ETCD},etcd.passwordSecret=etcd", "only one of etcd.user and etcd.passwordSecret"),
    ("etcd.endpoints={http://etcd:2379},etcd.caSecret=etcd", "http://etcd:2379, which has no TLS"),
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


def test_rendering_the_chart_again_gives_the_same_manifests_and_no_key():
    first, second = (output_of(require_tool("helm"), "template", CHART) for _ in range(2))
    assert first == second
    assert "Secret" not in [one["kind"] for one in yaml.safe_load_all(first)]


def test_an_upgrade_keeps_the_keys_and_restarts_only_for_a_new_config(kubernetes):
    def state():
        names = ["secret/berth-keys", "secret/berth-ca"]
        return ([kubernetes.get("upgrade", name)["data"] for name in names],
                kubernetes.get("upgrade", "statefulset/berth")["spec"]["template"])
    assert "kubectl -n upgrade exec berth-0 -- berth status" in install(kubernetes, "upgrade")
    keys, template = state()
    install(kubernetes, "upgrade", "tls.extraHosts={berth.example.com,192.0.2.1}")
    assert state() == (keys, template)
    certificate = base64.b64decode(kubernetes.get("upgrade", "secret/berth-tls")["data"]["tls.crt"])
    assert "DNS:berth.example.com" in output_of(require_program("openssl"), "x509", "-noout",
                                                "-text", stdin=certificate.decode())
    install(kubernetes, "upgrade", "server.config.historyDays=3")
    assert state()[0] == keys and state()[1] != template
    kubernetes.run("helm", "uninstall", "berth", "--namespace", "upgrade")
    install(kubernetes, "upgrade")
    assert state() == (keys, template)


def test_replicas_are_spread_budgeted_and_scraped_once_and_more_restart_none(kubernetes):
    def state():
        return kubernetes.get("three", "statefulset/berth")["spec"]
    install(kubernetes, "three", THREE, "server.config.etcd.leaseSeconds=20")
    three = state()
    labels = three["template"]["metadata"]["labels"]
    budget = kubernetes.get("three", "poddisruptionbudget/berth")["spec"]
    assert (three["replicas"], budget["maxUnavailable"]) == (3, 1)
    spread = three["template"]["spec"]["affinity"]["podAntiAffinity"]
    terms = [one["podAffinityTerm"]
             for one in spread["preferredDuringSchedulingIgnoredDuringExecution"]]
    assert "kubernetes.io/hostname" in [term["topologyKey"] for term in terms]
    for selector in (budget["selector"], *(term["labelSelector"] for term in terms)):
        assert selector["matchLabels"].items() <= labels.items()
    probe = three["template"]["spec"]["containers"][0]["readinessProbe"]
    assert probe["periodSeconds"] * (probe["failureThreshold"] - 1) > 20, "a failover empties it"
    # A ServiceMonitor goes by these labels.
    services = kubernetes.get("three", "services")["items"]
    assert [(one["metadata"]["name"], one["spec"].get("publishNotReadyAddresses", False),
             one["metadata"]["labels"]["app.kubernetes.io/component"]) for one in services] == [
        ("berth", False, "server"), *((f"berth-{n}", True, "peer") for n in range(3))]

    install(kubernetes, "three", ON_ETCD, "server.replicas=5,server.config.etcd.leaseSeconds=20")
    assert state() == {**three, "replicas": 5}


def test_an_anti_affinity_that_is_given_replaces_the_charts():
    def affinity(given):
        rendered = output_of(require_tool("helm"), "template", CHART, "--set", THREE, "--set-json",
                             f"server.affinity={json.dumps(given)}", "-s", "templates/server.yaml")
        return pod_of(yaml.safe_load(rendered))["affinity"]
    strict = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": []}}
    assert affinity(strict) == strict
    assert set(affinity({"nodeAffinity": {}})) == {"nodeAffinity", "podAntiAffinity"}
    assert set(affinity(None)) == {"podAntiAffinity"}


@pytest.mark.parametrize("space, servers", [("strict", "server.replicas=1"), ("strict-3", THREE)])
def test_servers_and_backups_pass_the_restricted_pod_security_standard(kubernetes, space, servers):
    install(kubernetes, space, "backup.enabled=true", "agent.enabled=true", servers)
    kubernetes.run("kubectl", "label", "namespace", space,
                   "pod-security.kubernetes.io/enforce=restricted")

    def admit(workload, code=0):
        spec = pod_of(kubernetes.get(space, workload))
        spec["volumes"].append({"name": "data", "emptyDir": {}})
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}
        return kubernetes.run("kubectl", "-n", space, "create", "--dry-run=server", "-f", "-",
                              stdin=json.dumps(pod), code=code)
    assert "created" in admit("statefulset/berth")
    assert "created" in admit("cronjob/berth-backup")
    [job] = kubernetes.get(space, "jobs")["items"]
    assert "created" in admit(f"job/{job['metadata']['name']}")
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


def test_its_pods_answer_their_probes_run_a_task_and_take_backups(kubernetes, host):
    install(kubernetes, "live", "backup.enabled=true,backup.keep=2", "server.config.historyDays=3",
            agents_on(host))
    node = Node(host, kubernetes, "live", service="berth.live.svc")
    server = pod_of(kubernetes.get("live", "statefulset/berth"))
    node.run(server, "--detach", "--name=server")

    for name in PROBES:
        wait_for(lambda: node.probe(server, name),
                 lambda: f"{name}:\n{host.docker('logs', 'server')}")

    def berth(*words):
        return host.docker("exec", "server", "berth", *words)
    make_secret(kubernetes, "live", "berth-join-token", {"token": berth("token", "create") + "\n"})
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


class Replicas:
    """A release of the chart in the namespace "ha", whose pods the test starts."""

    def __init__(self, kubernetes, host):
        self._kubernetes, self._host = kubernetes, host
        self.node = NodeOfReplicas(host, kubernetes, "ha")

    def pod(self, workload="statefulset/berth"):
        return pod_of(self._kubernetes.get("ha", workload))

    def initialise(self, name):
        self.node.run(self.pod(), "--detach", f"--name={name}-init", name=name,
                      among="initContainers")

    def start(self, name):
        """After initialise(), if the pod has that step."""
        pod = self.pod()
        if "initContainers" in pod:
            assert self._host.docker("wait", f"{name}-init") == "0"
            self._host.docker("rm", f"{name}-init")
        self.node.run(pod, "--detach", f"--name={name}", name=name)

    def probe(self, name, kind):
        return self.node.probe(self.pod(), kind, self.node.ADDRESSES[name])

    def wait_until(self, name, *kinds):
        for kind in kinds:
            wait_for(lambda: self.probe(name, kind), lambda: f"{kind}:\n{self.log(name)}")

    def log(self, name):
        return self._host.run("sh", "-c", 'docker --host "$0" logs "$1" 2>&1',
                              f"unix://{self._host.socket}", name)

    def berth(self, name, *words):
        return self._host.docker("exec", name, "berth", *words)

    def roles(self, asked):
        """By the name of the pod."""
        servers = json.loads(self.berth(asked, "status", "--output", "json"))["servers"]
        return {one["address"].removesuffix(".ha.svc:7400"): one["role"] for one in servers}


def start_guarded_etcd(kubernetes, host, folder, cleanup):
    """One that wants a certificate and a password. Returns it, and the chart's values for it."""
    place = types.SimpleNamespace(address=NodeOfReplicas.GATEWAY, inside=host.inside())
    etcd = cleanup.enter_context(contextlib.closing(Etcd(folder, [place], tls=True))).start()
    for words in (["user", "add", "root:sesame"], ["auth", "enable"]):
        host.run(require_program("etcdctl"), f"--endpoints={etcd.endpoints[0]}",
                 *etcd.control_flags, *words)
    make_secret(kubernetes, "ha", "etcd-ca", {"ca.crt": (folder / "ca.crt").read_text()})
    make_secret(kubernetes, "ha", "etcd-client", {
        f"tls.{kind}": (folder / f"client.{kind}").read_text() for kind in ("crt", "key")})
    make_secret(kubernetes, "ha", "etcd-root", {"password": "sesame"})
    return etcd, (f"etcd.endpoints={{{etcd.endpoints[0]}}},etcd.caSecret=etcd-ca,"
                  "etcd.clientSecret=etcd-client,etcd.user=root,etcd.passwordSecret=etcd-root")


def test_one_server_becomes_three_which_outlive_their_leader(kubernetes, host, tmp_path, cleanup):
    install(kubernetes, "ha")
    pods = Replicas(kubernetes, host)
    first, *others = everyone = list(pods.node.ADDRESSES)
    pods.start(first)
    pods.wait_until(first, "readinessProbe")
    pods.berth(first, "definition", "register", "/usr/share/berth/examples/hello.json")
    make_secret(kubernetes, "ha", "berth-join-token",
                {"token": pods.berth(first, "token", "create")})

    etcd, on_etcd = start_guarded_etcd(kubernetes, host, tmp_path / "etcd", cleanup)
    assert "is not on etcd yet" in install(kubernetes, "ha", on_etcd, "server.replicas=3", code=1)
    install(kubernetes, "ha", on_etcd)
    notes = install(kubernetes, "ha", on_etcd, "server.replicas=3,backup.enabled=true",
                    agents_on(host))
    # The single server still answers, and empty ones must not begin the log before it does.
    for name in others:
        pods.initialise(name)
        wait_for(lambda: "waiting for a server to lead" in pods.log(f"{name}-init"), "it to wait")
    host.docker("stop", first)
    host.docker("rm", first)
    pods.initialise(first)
    for name in everyone:
        pods.start(name)
        pods.wait_until(name, *PROBES)
    wait_for(lambda: pods.roles(first) == {first: "LEADER", **dict.fromkeys(others, "FOLLOWER")},
             lambda: f"two followers, not {pods.roles(first)}")

    survivor = others[0]
    pods.node.run(pods.pod("daemonset/berth-agent"), "--detach", "--name=agent")
    wait_for(lambda: Node.NAME in pods.berth(survivor, "instance", "list"), "the agent to join")
    assert "Hello from Berth" in pods.berth(survivor, "run", "hello", "--wait")

    host.docker("kill", first)
    wait_for(lambda: any("leading" in pods.log(name) for name in others), "a new leader")
    assert "Hello from Berth" in pods.berth(survivor, "run", "hello", "--queue", "--wait")
    pods.node.run(pods.pod("cronjob/berth-backup"), "--rm")
    [backup] = pods.node.folder_of("backup-backups").iterdir()
    assert backup.stat().st_size > 0
    assert pods.roles(survivor)[first] == "AWAY"
    forget = re.search(r"-- berth (store forget .*)", notes)[1].replace("berth-N", first)
    pods.berth(survivor, *forget.split())
    wait_for(lambda: set(pods.roles(survivor)) == set(others), "it to be forgotten")

    etcd.close()
    wait_for(lambda: not pods.probe(survivor, "readinessProbe"), "it to miss etcd")
    assert pods.probe(survivor, "startupProbe") and pods.probe(survivor, "livenessProbe")
