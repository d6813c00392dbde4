"""What every column format shares: which cells are blank, and which spellings are one word."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

if TYPE_CHECKING:
    from autostack.data.table import Table

TEXT = pd.StringDtype("pyarrow")

# Covers pandas' own list, so that a file read by pandas first gives the same features.
MISSING = frozenset(
    {"", "?", "-", "--", ".", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "<na>", "\\n"}
    | {"#n/a", "#na", "#n/a n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"}
)
# So many different cells, and none to the contrary, show how a whole batch is spelled. One cell never does.
CONVINCING_CELLS = 3

# Full-width characters and typographic marks. NFKC would do more, such as turning 10² into 102.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("−’\u00a0\u202f\u2009", "-'   ")


class Format(Protocol):
    """How a column is spelled. It is decided once, from the training rows, and stored."""

    def read(self, cells: pd.Series, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """A float for each cell, NaN where blank or unreadable, and a mask of the unreadable cells."""


def is_numeric(cells: pd.Series) -> bool:
    return cells.dtype.kind in "biuf"


def as_arrow(cells: pd.Series) -> Any:
    return pa.array(cells.array if cells.dtype == TEXT else cells.astype(TEXT).array, pa.large_string())


def as_text(value: Any) -> str:
    """A typed cell as text. 2.125 gets a fourth decimal, so that no format takes its point for a thousands mark."""
    text = str(value)
    return text + "0" if isinstance(value, float | np.floating) and text[-4:-3] == "." and "e" not in text else text


def tidy(value: Any) -> str | None:
    """A cell as trimmed lower-case text; None when it is blank."""
    text = as_text(value)
    text = (text if text.isascii() else text.translate(_TO_ASCII)).strip().lower()
    return None if text in MISSING else text


def distinct_cells(cells: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each cell's position among the different cells (-1 for a null), and those cells."""
    positions, distinct = cells.array.factorize()
    return positions, list(np.asarray(distinct, dtype=object))


def read_each(cells: pd.Series, read: Callable[[str], float]) -> tuple[np.ndarray, np.ndarray]:
    """`Format.read`, from a function of one tidied cell that returns NaN for what it cannot read."""
    positions, distinct = distinct_cells(cells)
    texts = [*map(tidy, distinct), None]
    values = np.array([np.nan if text is None else read(text) for text in texts])
    unreadable = np.isnan(values) & [text is not None for text in texts]
    return values[positions], unreadable[positions]


def category_key(value: Any, keep_case: bool = False) -> str | None:
    """One key for every spelling of a category; None when missing."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).replace("\0", "").split())
    key = text.casefold()
    if key in MISSING:
        return None
    if re.fullmatch(r"-?\d+[.,]0+", key):
        return re.split("[.,]", key)[0]
    return text if keep_case else key


def case_matters(values: Iterable[Any]) -> bool:
    """Short codes such as aB and Ab differ by case on purpose; words such as Yes and yes do not."""
    texts = {str(value).strip() for value in values}
    return len(texts) > 12 and max(map(len, texts)) <= 2


def random_rows(count: int, most: int, seed: int = 0) -> np.ndarray:
    """At most `most` of `count` row numbers, in order. Every nth row would follow any pattern in the file."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, most, replace=False))
