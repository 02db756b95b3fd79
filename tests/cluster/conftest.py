import fsspec
import pytest

from cluster.servers import S3, MLflow, postgres


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def tracking(tmp_path_factory, s3):
    """An empty MLflow server on PostgreSQL."""
    with postgres() as database, MLflow(tmp_path_factory.mktemp("mlflow"), database, s3) as server:
        yield server


@pytest.fixture
def fs(s3, monkeypatch):
    """Leads every s3:// URL to the test server."""
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    yield fsspec.filesystem("s3")
    fsspec.get_filesystem_class("s3").clear_instance_cache()
