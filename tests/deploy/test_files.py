"""What can be checked of the container files without an engine."""

import json
import re
import shlex
import subprocess
import tomllib
from datetime import date

import click
import pytest
import yaml

from skewless.jobs.cli.root import main
from skewless.online.service.settings import READ_TOKEN_VARIABLE, WRITE_TOKEN_VARIABLE, ServiceSettings
from tests.docs.pages import ROOT

DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
COMPOSE = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
KUSTOMIZATION = yaml.safe_load((ROOT / "deploy/kubernetes/kustomization.yaml").read_text())
OBJECTS = [
    each
    for name in KUSTOMIZATION["resources"]
    for each in yaml.safe_load_all((ROOT / "deploy/kubernetes" / name).read_text())
]
PODS = {
    each["metadata"]["name"]: each["spec"].get("jobTemplate", each)["spec"]["template"]
    for each in OBJECTS
    if each["kind"] in ("Deployment", "CronJob")
}


def arguments_of(container):
    if "command" not in container:
        return container["args"]
    return shlex.split(re.sub("`.*?`", "2025-03-01", container["args"][0]).removeprefix("exec skewless"))


COMMANDS = {
    "Dockerfile": json.loads(re.search("^CMD (.*)", DOCKERFILE, re.MULTILINE)[1]),
    **{f"compose-{name}": service["command"] for name, service in COMPOSE.items()},
    **{name: arguments_of(pod["spec"]["containers"][0]) for name, pod in PODS.items()},
}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_parses_and_shares_the_one_state(name, tmp_path):
    words = [str(tmp_path) if word == "/project" else word for word in COMMANDS[name]]
    command = main
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]

    assert str(command.make_context(name, words).params["state"]) == "/data/state"


def test_the_daily_job_returns_to_days_that_an_earlier_run_left_unfinished():
    (container,) = PODS["skewless-samples"]["spec"]["containers"]
    script = container["args"][0].replace("exec skewless", "echo")
    words = subprocess.check_output([*container["command"], script], text=True).split()
    first, last = (date.fromisoformat(words[words.index(option) + 1]) for option in ("--from", "--to"))

    assert (last - first).days >= 2


def test_the_image_copies_what_exists_and_installs_real_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    copied = [name for line in re.findall(r"^COPY ([^-].*) \S+", DOCKERFILE, re.M) for name in line.split()]
    let_through = (ROOT / "deploy/Dockerfile.dockerignore").read_text().split()

    assert copied and all((ROOT / name).exists() and f"!{name}" in let_through for name in copied)
    assert set(re.search(r'"\.\[(.*)\]"', DOCKERFILE)[1].split(",")) <= set(project["optional-dependencies"])
    assert KUSTOMIZATION["images"][0]["newTag"] == project["version"]
    assert {service["image"] for service in COMPOSE.values()} == {f"skewless:{project['version']}"}


def test_the_service_is_reachable_and_has_its_tokens():
    (service,) = (each for each in OBJECTS if each["kind"] == "Service")
    pod = PODS["skewless-service"]
    (container,) = pod["spec"]["containers"]
    (port,) = container["ports"]
    probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("readiness", "liveness")]

    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    assert (service["spec"]["ports"][0]["targetPort"], ServiceSettings.port) == (
        port["name"],
        port["containerPort"],
    )
    assert probes == [{"path": path, "port": port["name"]} for path in ("/readyz", "/healthz")]
    assert COMPOSE["service"]["ports"][0].endswith(f":{ServiceSettings.port}")
    for names in (
        {variable["name"] for variable in container["env"]},
        set(COMPOSE["service"]["environment"]),
    ):
        assert names >= {READ_TOKEN_VARIABLE, WRITE_TOKEN_VARIABLE}


@pytest.mark.parametrize("name", PODS)
def test_each_pod_mounts_what_it_reads_and_writes(name):
    spec = PODS[name]["spec"]
    mounts = {mount["mountPath"]: mount["name"] for mount in spec["containers"][0]["volumeMounts"]}
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    (claim,) = (each["metadata"]["name"] for each in OBJECTS if each["kind"] == "PersistentVolumeClaim")

    assert set(mounts) == {"/project", "/data", "/tmp"}
    assert set(mounts.values()) == set(volumes)
    assert volumes[mounts["/data"]]["persistentVolumeClaim"] == {"claimName": claim}
