"""The alert rules and the dashboard, against a real Prometheus that scrapes a real server."""

import json
import re
import urllib.parse
import urllib.request

import pytest
import yaml

from harness import ROOT, definition, job_definition, require_program, wait_for
from harness.shipping import output_of

FOLDER = ROOT / "deploy/monitoring"
RULES = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((FOLDER / "dashboard.json").read_text())["panels"]


@pytest.fixture
def server_config(groups):
    return {"instanceGroups": [groups.simulated("spare", max=1)]}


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
    berth("queue", "create", "main")
    berth("job", "definition", "register", "-", stdin=json.dumps(job_definition()))
    berth("job", "submit", "work")
    return server


@pytest.fixture
def prometheus(busy_server, spawn, tmp_path):
    """prometheus(PATH, NAME=VALUE...) gives the data of an API call, once there is a scrape."""
    (tmp_path / "prometheus.json").write_text(json.dumps({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(FOLDER / "alerts.yaml")],
        "scrape_configs": [{"job_name": "berth",
                            "static_configs": [{"targets": [busy_server.http_address]}]}]}))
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
    wait_for(lambda: ask("query", query="up == 1")["result"], "a scrape")
    return ask


def test_every_rule_has_a_case_and_passes_it():
    cases = ROOT / "tests/e2e/alert_cases.yaml"
    assert "SUCCESS" in output_of(require_program("promtool"), "test", "rules", cases)
    checks = [check for case in yaml.safe_load(cases.read_text())["tests"]
              for check in case["alert_rule_test"]]
    names = {rule["alert"] for rule in RULES}
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == names
    assert {check["alertname"] for check in checks if not check["exp_alerts"]} == names


def test_the_metrics_are_clean_and_are_those_of_the_reference(busy_server):
    text = busy_server.get("/metrics")
    assert output_of(require_program("promtool"), "check", "metrics", stdin=text) == ""
    reference = (ROOT / "docs/reference/metrics.md").read_text()
    listed = re.findall(r"(?m)^\| `(\w+)` \| (\w+)", reference)
    assert sorted(re.findall(r"(?m)^# TYPE (\w+) (\w+)", text)) == listed


def test_every_query_runs_and_names_series_and_labels_that_exist(prometheus):
    queries = [rule["expr"] for rule in RULES]
    queries += [target["expr"].replace("$cluster", ".*").replace("$__rate_interval", "1m")
                for panel in PANELS for target in panel.get("targets", [])]
    for query in queries:
        prometheus("query", query=query)
        selectors = re.findall(r"\b(?:berth_\w+|up)\b(?:\{[^}]*\})?", query)
        assert selectors, query
        grouped = re.findall(r"\w+", " ".join(re.findall(r"\bby \(([^)]*)\)", query)))
        for selector in selectors:
            series = prometheus("query", query=selector)["result"]
            assert series, f"{selector} matches nothing"
            assert set(grouped) <= set(series[0]["metric"]), query

    def raised():
        return {alert["labels"]["alertname"] for alert in prometheus("alerts")["alerts"]}
    wait_for(lambda: raised() == {"BerthTaskCanNeverFit", "BerthBackupStale"},
             lambda: f"two alerts, and not {raised()}")
