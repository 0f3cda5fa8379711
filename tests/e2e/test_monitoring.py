"""The alert rules and the dashboard, against a real Prometheus that scrapes real servers."""

import contextlib
import json
import re
import urllib.parse
import urllib.request

import pytest
import yaml

from harness import ROOT, container, definition, job_definition, require_program, wait_for
from harness.etcd import Etcd
from harness.peers import Peers
from harness.shipping import output_of

FOLDER = ROOT / "deploy/monitoring"
RULES = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
ON_ETCD_ONLY = "berth_ha_"
# What busy_server raises.
OF_THE_CLUSTER = {"BerthTaskCanNeverFit", "BerthServiceBelowDesired", "BerthBackupStale"}


@pytest.fixture
def server_config(groups, receiver):
    return {"instanceGroups": [groups.simulated("spare", max=1)],
            "webhooks": [{"name": "pager", "url": receiver.url}]}


@pytest.fixture(params=[1, 3], ids=["alone", "on etcd"])
def servers(request, start_server, server_config, tmp_path, cleanup):
    """The first leads."""
    if request.param == 1:
        return [start_server(server_config)]
    etcd = cleanup.enter_context(contextlib.closing(Etcd(tmp_path / "etcd"))).start()
    peers = cleanup.enter_context(contextlib.closing(Peers(tmp_path / "ha", etcd, server_config)))
    for _ in range(request.param):
        peers.add().wait_until_ready()
    return peers


@pytest.fixture
def server(servers):
    return servers[0]


@pytest.fixture
def busy_server(server, berth, start_fleet):
    """It has something to say in every metric."""
    start_fleet(gpus=1)
    berth("provider", "create", "spare")
    berth("provider", "attach", "spare")
    task = berth.start(definition())
    berth("task", "stop", task)
    berth.wait_for_task(task, "STOPPED")
    berth.start("job", "--gpus", 2, "--queue")
    too_large = definition(container(), family="web", memory="1000000")
    berth("service", "create", "web", berth.register(too_large))
    berth("queue", "create", "main")
    berth("job", "definition", "register", "-", stdin=json.dumps(job_definition()))
    berth("job", "submit", "work")
    return server


@pytest.fixture
def prometheus(busy_server, servers, spawn, tmp_path):
    """prometheus(PATH, NAME=VALUE...) gives the data of an API call, once each is scraped."""
    (tmp_path / "prometheus.json").write_text(json.dumps({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(FOLDER / "alerts.yaml")],
        "scrape_configs": [{"job_name": "berth", "static_configs": [{
            "targets": [one.http_address for one in servers], "labels": {"namespace": "test"}}]}]}))
    process = spawn(require_program("prometheus"), f"--config.file={tmp_path}/prometheus.json",
                    f"--storage.tsdb.path={tmp_path}/tsdb", "--web.listen-address=127.0.0.1:0",
                    name="prometheus")
    address = process.wait_for_log(r'msg="Listening on" address=(\S+)')[1]
    process.wait_for_log("Server is ready")

    def ask(path, **parameters):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with direct.open(url, timeout=30) as response:
            return json.load(response)["data"]
    wait_for(lambda: len(ask("query", query="up == 1")["result"]) == len(servers), "scrapes")
    return ask


def queries_of(panel):
    return [target["expr"].replace("$cluster", ".*").replace("$__rate_interval", "1m")
            for target in panel.get("targets", [])]


def shown(prometheus, title, label):
    """The values of a panel's first query, by one label."""
    [panel] = [one for one in PANELS if one["title"] == title and one["type"] != "row"]
    return {series["metric"][label]: float(series["value"][1])
            for series in prometheus("query", query=queries_of(panel)[0])["result"]}


def wait_for_alerts(prometheus, expected):
    """Pending or firing. `expected` has each one's name and its instance, if it has one."""
    def raised():
        return {(alert["labels"]["alertname"], alert["labels"].get("instance"))
                for alert in prometheus("alerts")["alerts"]}
    wait_for(lambda: raised() == expected, lambda: f"{expected}, and not {raised()}")


def test_every_rule_has_a_case_and_passes_it():
    cases = ROOT / "tests/e2e/alert_cases.yaml"
    assert "SUCCESS" in output_of(require_program("promtool"), "test", "rules", cases)
    checks = [check for case in yaml.safe_load(cases.read_text())["tests"]
              for check in case["alert_rule_test"]]
    names = {rule["alert"] for rule in RULES}
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == names
    assert {check["alertname"] for check in checks if not check["exp_alerts"]} == names


def test_the_metrics_are_clean_and_are_those_of_the_reference(busy_server, servers, berth):
    using = [{"name": "BERTH_SIM_CPU_UNITS", "value": "10"}]
    berth.register(definition(container(environment=using), family="used"))
    berth("service", "create", "used", "used")
    berth("job", "submit", "work", "--env", "BERTH_SIM_CPU_UNITS=10")
    wait_for(lambda: berth.json("top")["total"]["measuredTasks"] == 2, "their samples")
    text = busy_server.get("/metrics")
    assert output_of(require_program("promtool"), "check", "metrics", stdin=text) == ""
    reference = (ROOT / "docs/reference/metrics.md").read_text()
    listed = [(name, kind) for name, kind in re.findall(r"(?m)^\| `(\w+)` \| (\w+)", reference)
              if len(servers) > 1 or not name.startswith(ON_ETCD_ONLY)]
    assert sorted(re.findall(r"(?m)^# TYPE (\w+) (\w+)", text)) == listed


def test_every_query_runs_and_names_series_and_labels_that_exist(prometheus, servers):
    queries = [rule["expr"] for rule in RULES]
    queries += [query for panel in PANELS for query in queries_of(panel)]
    for query in queries:
        answer = prometheus("query", query=query)["result"]
        if ON_ETCD_ONLY in query and len(servers) == 1:
            assert answer == [], query
            continue
        selectors = re.findall(r"\b(?:berth_\w+|up)\b(?:\{[^}]*\})?", query)
        assert selectors, query
        grouped = re.findall(r"\w+", " ".join(re.findall(r"\bby \(([^)]*)\)", query)))
        # The right side of `and ignoring (label)` only filters, and gives the result no labels.
        ignored = re.findall(r"and ignoring \((\w+)\) (\w+)", query)
        for selector in selectors:
            series = prometheus("query", query=selector)["result"]
            assert series, f"{selector} matches nothing"
            needed = {label for label in grouped if (label, selector) not in ignored}
            assert needed <= set(series[0]["metric"]), query
    wait_for_alerts(prometheus, {(name, servers[0].http_address) for name in OF_THE_CLUSTER})


@pytest.mark.parametrize("servers", [3], indirect=True)
def test_the_panels_and_the_alerts_follow_a_failover_and_the_loss_of_etcd(prometheus, servers):
    def wait_for_panel(title, label, expected):
        wait_for(lambda: shown(prometheus, title, label) == expected,
                 lambda: f"{expected} in {title}, not {shown(prometheus, title, label)}")

    def wait_until_led_by(leader, away):
        wait_for_panel("Leader", "instance",
                       {one.http_address: one is leader for one in servers.running})
        wait_for_panel("Commits behind the leader", "instance",
                       {one.http_address: 0 for one in servers.running})
        wait_for_panel("Servers", "state", {"leader": 1, "follower": 2 - away, "away": away})
        assert sum(shown(prometheus, "Instances", "state").values()) == 1

    wait_until_led_by(servers[0], away=0)
    servers[0].kill()
    leader = servers.leader()
    wait_until_led_by(leader, away=1)
    wait_for_alerts(prometheus, {("BerthServerAway", None),
                                 *((name, leader.http_address) for name in OF_THE_CLUSTER)})
    servers.etcd.close()
    wait_for_alerts(prometheus, {("BerthNoLeader", None), *(
        ("BerthEtcdUnreachable", one.http_address) for one in servers.running)})
