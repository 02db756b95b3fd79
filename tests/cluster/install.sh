#!/bin/sh
# Install the programs that tests/cluster starts, below .tools/. Whatever is already there is kept.
#   install.sh        S3, PostgreSQL, Helm, kubectl and a Kubernetes control plane, from conda-forge
#   install.sh node   also what builds images and runs pods for `make test-k8s`. Needs root on Debian 12.
set -eu
cd "$(dirname "$0")/../.."
servers="$PWD/.tools/servers"
packages="seaweedfs=4.18 postgresql=18 kubernetes-helm=4 kubernetes-client=1.34 kubernetes-server=1.34 etcd=3 coredns=1"

if [ "$(cat "$servers/installed" 2>/dev/null)" != "$packages" ]; then
    command -v micromamba >/dev/null || { echo "Install micromamba first: https://mamba.readthedocs.io" >&2; exit 1; }
    rm -rf "$servers"
    micromamba create --yes --quiet --prefix "$servers" --override-channels --channel conda-forge $packages
    echo "$packages" > "$servers/installed"
fi
[ "${1:-}" = node ] || exit 0

node="$PWD/.tools/node"
mkdir -p "$node"
programs="buildah crun debootstrap iproute2 iptables"
if [ ! -d "$node/daemons" ] || ! dpkg-query --status $programs >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $programs
    # Unpacked, because installing them would start them for the whole machine.
    draft=$(mktemp -d)
    (cd "$draft" && apt-get download -qq containerd containernetworking-plugins docker-registry)
    for package in "$draft"/*.deb; do dpkg-deb --extract "$package" "$node/daemons"; done
    rm -r "$draft"
fi

# The node has no uplink, so its base image and the wheels of the lock are fetched here.
python=$(cat .python-version)
if [ ! -f "$node/debian-$python.tar" ]; then
    rm -rf "$node/debian"
    unshare --mount debootstrap --variant=minbase bookworm "$node/debian" >/dev/null
    micromamba create --yes --quiet --prefix "$node/debian/opt/python" --relocate-prefix /opt/python --always-copy \
        --override-channels --channel conda-forge "python=$python"
    tar --create --file "$node/debian.part" --directory "$node/debian" --exclude '*.deb' .
    mv "$node/debian.part" "$node/debian-$python.tar"
    rm -r "$node/debian"
fi

.tools/uv/bin/uv export --quiet --frozen --no-dev --no-emit-project --no-header --no-annotate > "$node/wanted.txt"
if ! cmp -s "$node/wanted.txt" "$node/fetched.txt"; then
    download=".tools/uv/bin/pip --python .venv/bin/python download -qq"
    $download --no-deps --dest "$node/wheelhouse" --requirement "$node/wanted.txt"
    $download --dest "$node/wheelhouse" hatchling uv
    cp "$node/wanted.txt" "$node/fetched.txt"
fi
