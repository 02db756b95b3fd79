"""Building Downwind's image, and bringing it to where a cluster finds it."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from downwind.errors import DownwindError, InputError
from downwind.storage import key

ROOT = Path(__file__).parents[3]
BUILDERS = ("docker", "podman", "buildah")
# Clusters on the user's own machine, by the start of their context's name, and how each takes an image from Docker.
LOADERS = {
    "kind-": "kind load docker-image {image} --name {cluster}",
    "k3d-": "k3d image import {image} --cluster {cluster}",
    "minikube": "minikube image load {image}",
    "docker-desktop": "",
    "orbstack": "",
}


def deploy_folder() -> Path:
    if not (ROOT / "deploy" / "chart").is_dir():
        raise InputError("Kubernetes needs the chart in Downwind's deploy/ folder. Run `make` in a clone of Downwind.")
    return ROOT / "deploy"


def provide(context: str) -> str:
    """The name of an image of this source tree that the cluster of `context` can start."""
    if registry := os.environ.get("DOWNWIND_REGISTRY"):
        image = build(f"{registry.rstrip('/')}/downwind:{_source_digest()}")
        _call(_builder(), "push", image)
        return image
    for start, loader in LOADERS.items():
        if context.startswith(start):
            image = build(f"downwind:{_source_digest()}")
            if loader:
                _call(*(word.format(image=image, cluster=context.removeprefix(start)) for word in loader.split()))
            return image
    raise InputError(
        f'The cluster of context "{context}" needs an image that it can pull. Name one with IMAGE= (or --image), or '
        "set DOWNWIND_REGISTRY to a registry, such as ghcr.io/my-group, to have one built and pushed there."
    )


def build(image: str) -> str:
    builder = _builder()
    options = shlex.split(os.environ.get("DOWNWIND_BUILD_ARGS", ""))
    options += ["--layers"] if Path(builder).name == "buildah" else []
    _call(builder, "build", *options, "--file", str(deploy_folder() / "Dockerfile"), "--tag", image, str(ROOT))
    return image


def _builder() -> str:
    names = [chosen] if (chosen := os.environ.get("DOWNWIND_BUILDER")) else BUILDERS
    for name in names:
        if shutil.which(name):
            return name
    raise InputError(f"Building the image needs {' or '.join(names)}. Install it, or name an image with IMAGE=.")


def _source_digest() -> str:
    """A tag that changes with the code, since a node never pulls a tag that it already has."""
    files = [deploy_folder() / "Dockerfile", ROOT / "pyproject.toml", ROOT / "uv.lock"]
    files += sorted(file for file in (ROOT / "pipeline").rglob("*.*") if file.is_file() and file.suffix != ".pyc")
    digests = {str(file.relative_to(ROOT)): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    return key(digests, os.environ.get("DOWNWIND_BUILD_ARGS"))


def _call(*command: str) -> None:
    if not shutil.which(command[0]):
        raise InputError(f"{command[0]} is not installed. Install it, or name an image with IMAGE=.")
    if subprocess.call(command, stdout=sys.stderr):
        raise DownwindError(f"`{shlex.join(command[:2])}` failed; its messages are above.")


if __name__ == "__main__":
    try:
        print(build(sys.argv[1] if sys.argv[1:] else f"downwind:{_source_digest()}"))
    except DownwindError as error:
        sys.exit(str(error))
