import pytest

from product.manual import demo_copy


@pytest.fixture
def study(finished, tmp_path, monkeypatch):
    """demo/study.yaml in the working folder, as the manual has it."""
    monkeypatch.chdir(tmp_path)
    return demo_copy(finished, tmp_path)
