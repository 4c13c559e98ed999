"""Progress bars for a terminal, a notebook or a log file."""

import sys
from collections.abc import Iterable
from typing import Any

LOG_INTERVAL_S = 30


def progress_bar(items: Iterable[Any] | None = None, **options: Any) -> Any:
    """Return a tqdm bar with these `options`. In a log file it is redrawn only twice a minute."""
    from tqdm.auto import tqdm

    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(items, mininterval=0.1 if is_watched else LOG_INTERVAL_S, **options)
