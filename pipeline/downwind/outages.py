"""Waiting out a server that is away for a while, so that hours of work do not end with a restart of S3."""

import asyncio
import logging
import os
import time
from typing import Any

from botocore import exceptions
from s3fs import S3FileSystem

from downwind.errors import DownwindError
from downwind.storage import OUTAGE_SECONDS

log = logging.getLogger(__name__)

# Zarr never closes its S3 sessions, and each would be reported as an error when Python ends.
logging.getLogger("asyncio").addFilter(lambda record: not str(record.msg).startswith("Unclosed c"))

_answered: set[str] = set()
_away_since: dict[str, float] = {}


class Outage(DownwindError, ConnectionError):
    """A server stayed away."""


class PatientS3(S3FileSystem):
    """Repeats a request that got no answer or a server error.

    A server that never answered is more likely mistyped than away, so it is not waited for unless
    DOWNWIND_OUTAGE_SECONDS is set, as it is in workers.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        # Other processes write to the same folders, so a remembered listing would hide their files.
        super().__init__(*arguments, **{"use_listings_cache": False} | options)

    async def _cat_file(self, *arguments: Any, **options: Any) -> bytes:
        """In one request. By default, s3fs first asks for the size, and does not repeat the parts of a large file."""
        return await super()._cat_file(*arguments, **options | {"max_concurrency": 1})

    async def _call_s3(self, *arguments: Any, **options: Any) -> Any:
        server = (await self.set_session()).meta.endpoint_url
        while True:
            try:
                answer = await super()._call_s3(*arguments, **options)
            except Exception as error:
                if not _is_passing(error):
                    _hear(server)
                    raise
                await _wait(server, error)
            else:
                _hear(server)
                return answer


def _is_passing(error: Exception) -> bool:
    if isinstance(cause := error.__cause__, exceptions.ClientError):
        status = cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status in (500, 502, 503, 504)
    lost = isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError | TimeoutError)
    return lost and not isinstance(error, exceptions.SSLError)


def _hear(server: str) -> None:
    _answered.add(server)
    _away_since.pop(server, None)


async def _wait(server: str, error: Exception) -> None:
    patience = float(os.environ.get("DOWNWIND_OUTAGE_SECONDS") or (OUTAGE_SECONDS if server in _answered else 0))
    if patience and server not in _away_since:
        log.warning("S3 at %s does not answer. Trying again for up to %.0f s.", server, patience)
    if time.monotonic() - _away_since.setdefault(server, time.monotonic()) >= patience:
        raise Outage(
            f"S3 at {server} does not answer ({error}). Check its address, and that it is running and not full. "
            "The same command goes on from where this one stopped."
        ) from None
    await asyncio.sleep(2)
