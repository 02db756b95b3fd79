# One image for every Downwind pod, with the versions of uv.lock. Build it from the repository's root: `make image`.
#   --build-arg BASE_IMAGE=...        any image with Python 3.14 and its venv module
#   --build-context wheelhouse=DIR    install from these wheels alone: those of the lock, uv and hatchling
#   --build-arg EXTRA_PACKAGES=torch  more packages: the weather-index recipe needs this one
ARG BASE_IMAGE=docker.io/library/python:3.14-slim-bookworm

FROM ${BASE_IMAGE} AS base
ENV PATH=/opt/downwind/bin:$PATH VIRTUAL_ENV=/opt/downwind UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1

FROM base AS empty
RUN mkdir /empty

FROM scratch AS wheelhouse
COPY --from=empty /empty /

FROM base AS installer
RUN --mount=type=bind,from=wheelhouse,target=/wheelhouse \
    python3 -m venv /opt/downwind \
    && if [ -n "$(ls /wheelhouse)" ]; then echo "--no-index --find-links /wheelhouse"; fi > /opt/downwind/index \
    && pip install --quiet --no-cache-dir $(cat /opt/downwind/index) uv hatchling

# A stage of its own, so that only a change of versions installs the dependencies again.
FROM installer AS lock
COPY pyproject.toml uv.lock /source/
RUN cd /source && uv export --quiet --frozen --no-dev --no-emit-project --no-header --no-annotate > /requirements.txt

FROM installer
COPY --from=lock /requirements.txt /opt/downwind/
RUN --mount=type=bind,from=wheelhouse,target=/wheelhouse \
    uv pip install --quiet --no-deps $(cat /opt/downwind/index) --requirements /opt/downwind/requirements.txt
ARG EXTRA_PACKAGES=""
RUN --mount=type=bind,from=wheelhouse,target=/wheelhouse \
    [ -z "$EXTRA_PACKAGES" ] \
    || uv pip install --quiet $(cat /opt/downwind/index) --constraints /opt/downwind/requirements.txt $EXTRA_PACKAGES
# A plain `ray start`, as under KubeRay, asks three clouds' metadata services unless this file exists.
RUN useradd --uid 10001 --create-home downwind && chmod 755 /home/downwind \
    && echo '{}' > /home/downwind/ray_bootstrap_config.yaml
ENV HOME=/home/downwind XDG_CACHE_HOME=/tmp/cache XDG_CONFIG_HOME=/tmp/config NUMBA_CACHE_DIR=/tmp/cache/numba \
    PYTHONUNBUFFERED=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 GIT_PYTHON_REFRESH=quiet \
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI="" MLFLOW_ALLOW_PICKLE_DESERIALIZATION=false
WORKDIR /tmp

COPY pyproject.toml README.md LICENSE /source/
COPY pipeline /source/pipeline
RUN UV_COMPILE_BYTECODE=0 uv pip install --quiet --no-deps --no-build-isolation /source \
    && python -m compileall -q /opt/downwind/lib/python3*/site-packages/downwind
USER 10001:10001
CMD ["downwind", "--help"]
