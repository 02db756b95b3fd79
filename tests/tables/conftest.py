import textwrap

import pytest

from downwind.inputs.catalog import Source
from downwind.inputs.observations import read_observations


@pytest.fixture
def save(tmp_path):
    """Write a text file, without the indentation that it has in the test."""

    def save(text, name="site.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(text).removeprefix("\n").encode(encoding))
        return path

    return save


@pytest.fixture
def read(save):
    """The observations in a text or a file. `settings` are those of its catalog entry."""

    def read(text, settings=None, **arguments):
        path = save(text) if isinstance(text, str) else text
        return read_observations([Source.of(path, **(settings or {}))], **arguments)

    return read


@pytest.fixture
def series(read):
    """The same, as a mapping from each time to its value."""

    def series(*args, **arguments):
        table = read(*args, **arguments).table
        assert table["time"].is_unique
        return dict(
            zip(table["time"].dt.strftime("%Y-%m-%d %H:%M").str.removesuffix(" 00:00"), table["value"], strict=True)
        )

    return series
