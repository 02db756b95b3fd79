"""Time zones by name or offset."""

import datetime
import functools
import re
import zoneinfo

from downwind.errors import InputError

_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([+-])\s*(\d{1,2})(?::?([0-5]\d))?", re.IGNORECASE)


@functools.cache
def zone(name: str) -> datetime.tzinfo:
    """The zone for an IANA name or an offset east of Greenwich, such as "+05:30" or "UTC+8"."""
    text = name.strip().replace("−", "-")
    if text.upper() in ("UTC", "GMT", "Z"):
        return datetime.UTC
    if (offset := _OFFSET.fullmatch(text)) and int(offset[2]) <= 14:
        sign = -1 if offset[1] == "-" else 1
        return datetime.timezone(sign * datetime.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    known = {known.lower(): known for known in zoneinfo.available_timezones()}
    if text.lower() in known:
        return zoneinfo.ZoneInfo(known[text.lower()])
    cities = sorted(full for lower, full in known.items() if lower.endswith("/" + text.lower().split("/")[-1]))
    hint = f' Did you mean "{cities[0]}"?' if cities else ""
    raise InputError(f'"{name}" is not a time zone.{hint} Write a name like "Asia/Kolkata" or an offset like "+05:30".')


def standard_offset(name: str, year: int = 2020) -> int:
    """Seconds east of Greenwich outside daylight saving."""
    offsets = [datetime.datetime(year, month, 15, tzinfo=zone(name)).utcoffset() for month in (1, 7)]
    return int(min(offset.total_seconds() for offset in offsets if offset is not None))


def offset_name(seconds: float) -> str:
    """An offset as `zone` reads it."""
    hours, minutes = divmod(round(abs(seconds) / 60), 60)
    return f"UTC{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}" if seconds else "UTC"
