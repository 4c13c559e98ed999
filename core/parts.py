"""Sharing work between the jobs of an array, as `--part I/N` does."""

import re
from collections.abc import Iterable

from .errors import SettingsError


def take_part[Item](items: Iterable[Item], part: str | None) -> list[Item]:
    """Return every Nth item from the Ith for `part` "I/N", or all for None. I may count from 0 or 1: 0/N is N/N."""
    if part is None:
        return list(items)
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", part)
    if not match or not int(match[2]) or int(match[1]) > int(match[2]):
        raise SettingsError(f"--part must be like 3/8, with the first number at most the second, not {part!r}")
    number, count = int(match[1]), int(match[2])
    return list(items)[(number - 1) % count :: count]
