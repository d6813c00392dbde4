"""One titled figure or table of the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass
class Panel:
    title: str
    note: str
    svg: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    bars: Sequence[float] = ()  # for each row, from 0 to 1
    wide: bool = False
