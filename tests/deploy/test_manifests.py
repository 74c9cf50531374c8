import os
import subprocess

import kubernetes_validate
import pytest
import yaml

from sweepyard.orchestrator.cli.main import sweepyard
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.metrics import prometheus_text
from sweepyard.orchestrator.scheduler.status import FleetStatus
from sweepyard.orchestrator.settings import load_settings
from sweepyard.worker.kubernetes.preflight import ROLE
from tests.deploy.checkout import ROOT

FOLDER = ROOT / "deploy/kubernetes"
RESOURCES = [
    resource
    for name in yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
    for resource in yaml.safe_load_all((FOLDER / name).read_text())
]
SECRETS = {"REDIS_PASSWORD": "a", "S3_PASSWORD": "b", "DASHBOARD_TOKEN": "c"}


def of_kind(kind):
    return [each for each in RESOURCES if each["kind"] == kind]


def compose_config(variables):
    files = ["--file", ROOT / "deploy/compose.yaml", "--env-file", os.devnull]
    command = ["docker", "compose", *files, "config"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_resources_fit_the_kubernetes_schemas():
    builtin = [each for each in RESOURCES if not each["apiVersion"].startswith("keda.sh/")]
    assert {kubernetes_validate.validate(each, "1.33", strict=True) for each in builtin} == {"1.33"}


def test_the_workers_role_is_what_the_backend_asks_for_and_no_more():
    (role,) = of_kind("Role")
    granted = {name: tuple(rule["verbs"]) for rule in role["rules"] for name in rule["resources"]}
    assert granted == ROLE
    assert "privileged: true" not in yaml.safe_dump(RESOURCES)


def test_the_workers_config_is_read_and_needs_its_registry(home):
    config = (FOLDER / "config.toml").read_text()
    (home / "config.toml").write_text(config)
    assert load_settings().sandbox.backend == "kubernetes"
    (home / "config.toml").write_text(config.partition("[sandbox.kubernetes]")[0])
    with pytest.raises(BadInput, match=r"needs `registry"):
        load_settings()


def test_workers_scale_on_a_metric_that_is_exported():
    (trigger,) = of_kind("ScaledObject")[0]["spec"]["triggers"]
    assert f"\n{trigger['metadata']['valueLocation']} 0" in prometheus_text(FleetStatus()).decode()


def test_every_container_is_given_a_command_that_parses():
    pods = [each["spec"]["template"]["spec"] for each in of_kind("Deployment")]
    services = yaml.safe_load(compose_config(SECRETS).stdout)["services"]
    lines = [pod["containers"][0]["args"] for pod in pods]
    lines += [services[name]["command"] for name in ("worker", "dashboard")]
    for name, *arguments in lines:
        assert sweepyard.get_command(None, name).make_context(name, arguments).params


@pytest.mark.parametrize("missing", SECRETS)
def test_the_stack_has_no_default_password(missing):
    refused = compose_config(SECRETS | {missing: ""})
    assert refused.returncode != 0
    assert missing in refused.stderr


def test_the_stack_opens_ports_on_loopback_alone():
    services = yaml.safe_load(compose_config(SECRETS).stdout)["services"].values()
    assert {port["host_ip"] for each in services for port in each.get("ports", ())} == {"127.0.0.1"}
