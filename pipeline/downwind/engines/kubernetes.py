"""Downwind's Helm release in one namespace, driven through the user's own kubectl and helm."""

import base64
import contextlib
import json
import logging
import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from downwind.engines.kubernetes_image import deploy_folder
from downwind.errors import DownwindError, InputError, some

log = logging.getLogger(__name__)

RELEASE = "downwind"
SELECTOR = f"app.kubernetes.io/instance={RELEASE},app.kubernetes.io/name=downwind"
TOOLS = {"kubectl": "https://kubernetes.io/docs/tasks/tools", "helm": "https://helm.sh/docs/intro/install"}
START_SECONDS = 1200
IMAGE_ADVICE = "Check that the image is in a registry that the cluster can read, and see `imagePullSecrets`."
HOPELESS = {
    "ImagePullBackOff": IMAGE_ADVICE,
    "ErrImageNeverPull": IMAGE_ADVICE,
    "InvalidImageName": "Check the name given as IMAGE.",
    "CreateContainerConfigError": "Create what is missing, or correct its name in the values.",
}

Json = dict[str, Any]


@dataclass(frozen=True)
class Release:
    """The context is fixed when a command starts, so that switching it elsewhere cannot redirect a run."""

    context: str
    namespace: str

    @classmethod
    def current(cls, namespace: str | None) -> Release:
        """In kubectl's current context, and in `namespace`, else the context's own, else "downwind"."""
        for tool, address in TOOLS.items():
            if not shutil.which(tool):
                raise InputError(f"Running on Kubernetes needs {tool}. Install it: {address}")
        config = json.loads(_call("kubectl", "config", "view", "--output=json"))
        contexts = {item["name"]: item["context"] for item in config.get("contexts") or []}
        context = config.get("current-context", "")
        if context not in contexts:
            known = f" ({some(contexts)})" if contexts else ""
            raise InputError(
                f"kubectl has no current context. Set KUBECONFIG, or pick one{known}: `kubectl config use-context`."
            )
        release = cls(context, namespace or contexts[context].get("namespace") or "downwind")
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", release.namespace):
            raise InputError(f'"{namespace}" cannot name a namespace. Use lowercase letters, digits and hyphens.')
        log.info('Kubernetes context "%s", namespace "%s"', context, release.namespace)
        if not release._may("create", "jobs"):
            raise InputError(
                f'You may not create jobs in namespace "{release.namespace}" of context "{context}". '
                "Choose another with NAMESPACE=, or ask for the `edit` role in this one."
            )
        return release

    def kubectl(self, *arguments: str) -> str:
        return _call(*self._kubectl, "--request-timeout=120s", *arguments)

    def values(self, defaults: bool = True) -> Json:
        """The values of the installed release; none if it is not installed."""
        if not self.kubectl("get", "secrets", f"--selector=owner=helm,name={RELEASE}", "--output=name"):
            return {}
        return json.loads(self._helm("get", "values", RELEASE, "--output=json", f"--all={defaults}")) or {}

    def install(self, values: Json) -> None:
        """Install or upgrade, with exactly these values over the chart's own."""
        options = ["--install", "--reset-values", "--history-max=3", "--values=-"]
        options += ["--create-namespace"] if self._may("create", "namespaces") else []
        self._helm("upgrade", RELEASE, str(deploy_folder() / "chart"), *options, text=json.dumps(values))

    def uninstall(self, delete_data: bool) -> None:
        self._helm("uninstall", RELEASE, "--ignore-not-found", "--wait")
        if delete_data:
            self.kubectl("delete", "persistentvolumeclaims,secrets", f"--selector={SELECTOR}")

    def secret(self, name: str) -> dict[str, str]:
        data = json.loads(self.kubectl("get", "secret", name, "--output=json"))["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def is_busy(self) -> bool:
        return any(not _ending(job) for job in self._items("jobs"))

    def wait(self, *components: str) -> None:
        """Until a pod of each component is ready, or the Job has ended. A pod that can never start is an error."""
        deadline, told = time.monotonic() + START_SECONDS, set()
        while True:
            items = [item for item in self._items("pods,jobs") if "deletionTimestamp" not in item["metadata"]]
            pods = [item for item in items if item["kind"] == "Pod"]
            missing = set(components) - {_component(pod) for pod in pods if _condition(pod, "Ready", "True")}
            if not missing or any(_ending(item) for item in items if item["kind"] == "Job"):
                return
            for pod in pods:
                self._refuse_if_hopeless(pod)
                if (unplaced := _condition(pod, "PodScheduled", "False")) and _component(pod) not in told:
                    told.add(_component(pod))
                    log.info("No node has taken %s yet: %s", _component(pod), unplaced.get("message"))
            if time.monotonic() > deadline:
                events = self.kubectl("events", "--types=Warning").splitlines()[-8:]
                raise DownwindError(
                    f"{some(sorted(missing))} did not start in {START_SECONDS // 60} minutes. Compare the values' "
                    "`resources` and `storageClass` with the cluster's latest warnings:\n" + "\n".join(events)
                )
            time.sleep(2)

    def follow(self, show: Callable[[str], None]) -> int:
        """Show each line that the Job prints, across lost connections and evictions. Returns its exit status."""
        since = ""
        while True:
            items = self._items("jobs,pods", "job")
            job = next((item for item in items if item["kind"] == "Job"), None)
            if job is None:
                raise DownwindError("The study's Job was deleted. The same command resumes it.")
            owned = [pod for pod in items if pod["metadata"]["labels"].get("controller-uid") == job["metadata"]["uid"]]
            pods = [pod for pod in owned if pod["kind"] == "Pod"]
            pod = max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)
            if pod and pod["status"]["phase"] != "Pending":
                since = self._show_log(pod["metadata"]["name"], since, show)
            if ending := _ending(job):
                return 0 if ending["type"] == "Complete" else _failure(pod, ending)
            time.sleep(2)

    @contextlib.contextmanager
    def forward(self, component: str, port: int, local_port: int | None = None) -> Iterator[tuple[str, Any]]:
        """A loopback URL that leads to a Service, and the process that keeps it open."""
        command = [*self._kubectl, "port-forward", "--address=127.0.0.1", f"service/{RELEASE}-{component}"]
        command.append(f"{local_port or ''}:{port}")
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            try:
                assert process.stdout
                line = process.stdout.readline()
                if not (address := re.search(r"Forwarding from (\S+)", line)):
                    raise DownwindError(f"Cannot open a port to {component}: {line.strip()}")
                threading.Thread(target=process.stdout.read, daemon=True).start()  # it prints a line a connection
                yield f"http://{address[1]}", process
            finally:
                process.terminate()

    @property
    def _kubectl(self) -> list[str]:
        return ["kubectl", f"--context={self.context}", f"--namespace={self.namespace}"]

    def _helm(self, *arguments: str, text: str = "") -> str:
        return _call("helm", *arguments, f"--kube-context={self.context}", f"--namespace={self.namespace}", text=text)

    def _may(self, verb: str, resource: str) -> bool:
        command = [*self._kubectl, "--request-timeout=20s", "auth", "can-i", verb, resource]
        answer = subprocess.run(command, capture_output=True, text=True)
        if not answer.stdout:
            raise DownwindError(
                f'Cannot reach the cluster of context "{self.context}": {answer.stderr.strip().splitlines()[-1]}\n'
                "Check that it is running and that you are logged in, or choose another context."
            )
        return answer.returncode == 0

    def _items(self, kinds: str, component: str | None = None) -> list[Json]:
        """A study runs for hours, so the API server may be away for a few minutes."""
        from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

        selector = SELECTOR + (f",app.kubernetes.io/component={component}" if component else "")
        patiently = Retrying(
            stop=stop_after_delay(300), wait=wait_fixed(5), retry=retry_if_exception_type(DownwindError), reraise=True
        )
        return json.loads(patiently(self.kubectl, "get", kinds, f"--selector={selector}", "--output=json"))["items"]

    def _refuse_if_hopeless(self, pod: Json) -> None:
        name = pod["metadata"]["name"]
        for container in _containers(pod):
            waiting = container["state"].get("waiting", {})
            if advice := HOPELESS.get(waiting.get("reason")):
                raise DownwindError(f"Pod {name} cannot start: {waiting.get('message')}\n{advice}")
            if waiting.get("reason") == "CrashLoopBackOff" and container["restartCount"] >= 3:
                last = self.kubectl("logs", name, f"--container={container['name']}", "--tail=15")
                raise DownwindError(f"Pod {name} keeps failing. Its last lines:\n{last}")

    def _show_log(self, pod: str, since: str, show: Callable[[str], None]) -> str:
        """Show the lines stamped after `since` until the stream ends. Returns the last stamp."""
        command = [*self._kubectl, "logs", pod, "--container=study", "--follow", "--timestamps"]
        command += [f"--since-time={since}"] if since else []
        latest = since
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, encoding="utf-8") as process:
            try:
                for line in process.stdout or ():
                    stamp, _, text = line.rstrip("\n").partition(" ")
                    if stamp[:1].isdigit() and stamp > since:
                        show(text)
                        latest = max(latest, stamp)
            finally:
                process.terminate()
        return latest


def _call(*command: str, text: str = "") -> str:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8") as process:
        try:
            output, complaint = process.communicate(text)
        finally:
            process.wait()  # after Ctrl-C, Helm needs a moment to unlock the release
    if process.returncode:
        raise DownwindError(f"{os.path.basename(command[0])} failed: {complaint.strip()}")
    return output


def _component(item: Json) -> str:
    return item["metadata"]["labels"]["app.kubernetes.io/component"]


def _containers(pod: Json) -> list[Json]:
    return pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])


def _condition(item: Json, kind: str, status: str) -> Json | None:
    return next((c for c in item["status"].get("conditions", []) if (c["type"], c["status"]) == (kind, status)), None)


def _ending(job: Json) -> Json | None:
    return _condition(job, "Complete", "True") or _condition(job, "Failed", "True")


def _failure(pod: Json | None, ending: Json) -> int:
    """The exit status of a failed Job. Causes that its own lines cannot show are logged."""
    for container in _containers(pod) if pod else []:
        if (end := container["state"].get("terminated")) and end["exitCode"]:
            if end.get("reason") == "OOMKilled":
                log.error("The study ran out of memory. Raise `job.resources.limits.memory`; the next run resumes.")
            elif end.get("message"):
                log.error("%s", end["message"].strip())
            return end["exitCode"]
    log.error("The study's Job failed: %s", ending.get("message"))
    return 1
