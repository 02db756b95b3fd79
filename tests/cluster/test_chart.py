"""The chart, judged by a real API server that lets its user edit one namespace and admits only restricted pods."""

import json
import os

import pytest
import yaml

from cluster.node import ApiServer, shell
from cluster.servers import ROOT, program
from downwind.engines.kubernetes import Release
from downwind.errors import DownwindError, InputError
from downwind.stages import remote

pytestmark = pytest.mark.servers

RUNNING = {
    "image": "downwind:test",
    "job": {"args": ["run", "s3://downwind/study.yaml", "--set=description=$(AWS_SECRET_ACCESS_KEY)"]},
    "serving": {"enabled": True, "args": ["s3://downwind/study.yaml"]},
}
OWN_SERVERS = {
    "s3": {"bucket": "s3://lab/downwind", "endpoint": "https://s3.example.org", "existingSecret": "lab-s3"},
    "postgres": {"existingSecret": "lab-database"},
    "dask": {"address": "tcp://scheduler:8786"},
    "ray": {"address": "head:6379"},
    "networkPolicy": {"clients": [{"podSelector": {"matchLabels": {"ray.io/is-ray-node": "yes"}}}]},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    program("helm")
    with ApiServer(tmp_path_factory.mktemp("api")) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        server.kubectl("create", "serviceaccount", "default")
        yield server


@pytest.fixture(scope="module")
def release(server):
    return Release.current(None)


def rendered(values):
    text = shell(program("helm"), "template", "downwind", ROOT / "deploy/chart", "-f", "-", input=json.dumps(values))
    return [item for item in yaml.safe_load_all(text) if item]


def pods(objects):
    return {
        item["metadata"]["name"]: item["spec"]["template"] for item in objects if "template" in item.get("spec", {})
    }


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, "dask-scheduler dask-worker job mlflow postgres ray-head ray-worker s3 serving"),
        (OWN_SERVERS, "job mlflow serving"),
        (OWN_SERVERS | {"mlflow": {"url": "https://mlflow.example.org"}}, "job serving"),
    ],
)
def test_the_api_server_admits_every_object_and_every_pod(server, values, expected):
    objects = rendered(RUNNING | values)
    templates = pods(objects)
    assert sorted(templates) == [f"downwind-{name}" for name in expected.split()]
    for name, template in templates.items():
        volumes = [*template["spec"]["volumes"], {"name": "data", "emptyDir": {}}]  # in place of a StatefulSet's claim
        spec = template["spec"] | {"volumes": volumes}
        objects.append({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=name"]
    admitted = shell("kubectl", "create", *options, "-f", "-", input=yaml.safe_dump_all(objects))
    assert len(admitted.split()) == len(objects)


def test_that_api_server_refuses_a_pod_that_may_be_root(server):
    with pytest.raises(AssertionError, match="runAsNonRoot"):
        shell("kubectl", "run", "root", "--image=debian", "--dry-run=server")


def test_the_defaults_are_safe():
    objects = rendered(RUNNING)
    guarded = [item["spec"]["podSelector"]["matchLabels"] for item in objects if item["kind"] == "NetworkPolicy"]
    for name, template in pods(objects).items():
        assert template["metadata"]["labels"] in guarded
        assert template["spec"]["automountServiceAccountToken"] is False
        for container in template["spec"]["containers"] + template["spec"].get("initContainers", []):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert {kind: set(sizes) for kind, sizes in container["resources"].items()} == {
                "requests": {"cpu", "memory"},
                "limits": {"cpu", "memory"},
            }
        if name != "downwind-job":
            assert {"startupProbe", "readinessProbe", "livenessProbe"} <= set(template["spec"]["containers"][0])
    assert all(set(item["spec"]) == {"selector", "ports"} for item in objects if item["kind"] == "Service")
    # Kubernetes would replace $(NAME) in a user's text by that variable.
    assert (
        "--set=description=$$(AWS_SECRET_ACCESS_KEY)" in pods(objects)["downwind-job"]["spec"]["containers"][0]["args"]
    )


def test_workers_exist_only_during_a_job_and_passwords_outlive_the_release(server, release):
    def workers():
        replicas = {item["metadata"]["name"]: item["spec"]["replicas"] for item in server.items("deployments")}
        return [replicas[f"downwind-{name}"] for name in ("dask-worker", "ray-worker", "ray-head", "mlflow")]

    release.install(RUNNING | {"dask": {"workers": 5}})
    passwords = release.secret("downwind-secrets")
    assert len(set(passwords.values())) == 4
    assert workers() == [5, 2, 1, 1]
    with pytest.raises(InputError, match='still running in namespace "research"'):
        remote._refuse_if_busy(release)

    release.install({"image": "downwind:test"})
    assert workers() == [0, 0, 0, 1]
    assert not release.is_busy()

    remote.down()
    assert not server.items("deployments,statefulsets")
    release.install({"image": "downwind:test"})
    assert release.secret("downwind-secrets") == passwords

    remote.down(delete_data=True)
    assert not server.items("secrets")


def test_values_are_kept_for_the_next_run_and_a_misspelt_one_is_refused(release, tmp_path, monkeypatch):
    release.install(RUNNING | OWN_SERVERS)
    values = remote._values(release)
    assert values["s3"] == OWN_SERVERS["s3"]
    assert values["job"]["args"] == []
    release.uninstall(delete_data=True)

    (tmp_path / "values.yaml").write_text("env: {ANY: name}\ns3: {buckett: lab}\n")
    monkeypatch.setenv("DOWNWIND_VALUES", str(tmp_path / "values.yaml"))
    with pytest.raises(InputError, match=r'unknown key "s3.buckett". Did you mean "bucket"\?'):
        remote._values(release)


def test_each_missing_prerequisite_is_named(server, tmp_path, monkeypatch):
    with pytest.raises(InputError, match='may not create jobs in namespace "default" of context "test"'):
        Release.current("default")
    with pytest.raises(InputError, match="cannot name a namespace"):
        Release.current("My Study")

    config = json.loads(server.scientist.read_text())
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    (tmp_path / "config").write_text(json.dumps(config | {"users": [{"name": "test", "user": {"token": "expired"}}]}))
    with pytest.raises(DownwindError, match=r'Cannot reach the cluster of context "test".*logged in'):
        Release.current(None)
    (tmp_path / "config").write_text(json.dumps(config | {"current-context": ""}))
    with pytest.raises(InputError, match=r"no current context.*\(test\)"):
        Release.current(None)

    os.symlink(program("kubectl"), tmp_path / "kubectl")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="needs helm"):
        Release.current(None)
