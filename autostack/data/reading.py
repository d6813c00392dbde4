"""Files and frames to tables. Cells of a text file stay text until the schema types them."""

import csv
import io
import itertools
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from autostack.data.cells import TEXT, decimal_mark, text_lengths
from autostack.data.table import Table, check_size, distinct_names
from autostack.errors import InputError, cause
from autostack.settings import MAX_CELL_CHARACTERS

CHUNK_CELLS = 2_000_000
SAMPLE_BYTES = 1 << 20
HEAD_ROWS = 200
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "gb18030", "cp932"]
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
PARQUET = (".parquet", ".pq")


def as_table(source: Any) -> Table:
    """A table from a path, a pandas or Polars frame, an Arrow table, records or an array."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | Path):
        return read_table(Path(source))
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    if isinstance(source, list) and source and isinstance(source[0], dict):
        source = pd.DataFrame(source)
    if not isinstance(source, pd.DataFrame):
        array = np.asarray(source, dtype=object if isinstance(source, list | tuple) else None)
        if array.ndim != 2:
            raise InputError(f"Expected a table of rows and columns, got {array.ndim} dimension(s). Reshape your data.")
        source = pd.DataFrame(array).infer_objects()
    given = source.columns.tolist()
    if given == list(range(len(given))):
        return Table(source.set_axis([f"x{number}" for number in given], axis=1), named=False)
    names = distinct_names(given)
    return Table(source if names == given else source.set_axis(names, axis=1))


def read_table(path: Path) -> Table:
    chunks, rows = [], 0
    for chunk in read_chunks(path):
        chunks.append(chunk)
        rows += len(chunk.frame)
        check_size(rows, chunk.frame.shape[1])
    return replace(chunks[0], frame=pd.concat([chunk.frame for chunk in chunks], ignore_index=True))


def read_chunks(path: Path) -> Iterator[Table]:
    """The file as one or more tables of bounded size."""
    if not path.is_file():
        raise InputError(f"{path} is a folder; give a file." if path.is_dir() else f"There is no file {path}.")
    suffix = path.suffix.lower()
    reader = _parquet_chunks if suffix in PARQUET else _workbook_chunks if suffix in WORKBOOKS else _text_chunks
    rows = 0
    try:
        for chunk in reader(path):
            rows += len(chunk.frame)
            if len(chunk.frame):
                yield chunk
    except (InputError, MemoryError):
        raise
    except Exception as error:  # every format's library has its own exceptions for a broken file
        raise InputError(f"Cannot read {path} as a table ({cause(error)}). Save it again as CSV or Parquet.") from error
    if not rows:
        raise InputError(f"{path} has no rows. It needs a header and at least one row below it.")


def _parquet_chunks(path: Path) -> Iterator[Table]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        for batch in file.iter_batches(max(1, CHUNK_CELLS // len(file.schema_arrow))):
            frame = batch.to_pandas()
            yield as_table(frame.reset_index(drop=frame.index.names == [None]))


def _workbook_chunks(path: Path) -> Iterator[Table]:
    grid = pd.read_excel(path, engine="calamine", header=None, dtype=str, na_filter=False).astype(TEXT)
    if len(grid):
        head = grid.head(HEAD_ROWS).to_numpy().tolist()
        start = _header_row(head)
        yield Table(_body(grid.iloc[start + 1 :], head[start], path), typed=False)


def _text_chunks(path: Path) -> Iterator[Table]:
    encoding = _encoding(path)
    with get_handle(path, "r", encoding=encoding, compression="infer") as opened:
        sample = (opened.handle.read(SAMPLE_BYTES) + opened.handle.readline(SAMPLE_BYTES)).lstrip("\ufeff")
    if not sample.strip():
        return
    csv.field_size_limit(max(csv.field_size_limit(), 4 * SAMPLE_BYTES))
    lines = list(itertools.islice(io.StringIO(sample, newline=None), HEAD_ROWS))
    delimiter = _delimiter("".join(lines[: 5 + SAMPLE_BYTES // 20 // max(map(len, lines))]))
    head = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    start = _header_row(head)
    check_size(0, len(head[start]))
    decimal = decimal_mark(itertools.islice(itertools.chain.from_iterable(head[start + 1 :]), 20_000), delimiter)
    # One column more than the header, so that an overlong row is seen instead of shifted or cut.
    width = len(head[start]) + 1
    with pd.read_csv(
        path,
        sep=delimiter,
        encoding=encoding,
        header=None,
        names=range(max(width, *map(len, head))),
        skiprows=start + 1,
        dtype=TEXT,
        na_filter=False,
        skipinitialspace=True,
        chunksize=max(1, CHUNK_CELLS // width),
    ) as grids:
        for grid in grids:
            yield Table(_body(grid, head[start], path), decimal, typed=False)


def _encoding(path: Path) -> str:
    """From the distinct cells that are not ASCII. A table's other cells, and its repeats, would drown them."""
    import chardet

    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        blocks = iter(lambda: opened.handle.read(SAMPLE_BYTES) + opened.handle.readline(SAMPLE_BYTES), b"")
        block = next((block for block in blocks if not block.isascii()), b"")
    cells = dict.fromkeys(cell for cell in re.split(rb"[,;\t\r\n]", block) if not cell.isascii())
    encoding = chardet.detect(b"\n".join(cells), include_encodings=ENCODINGS, compat_names=False)["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8 CSV, Parquet or Excel.")
    return encoding


def _delimiter(sample: str) -> str:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        file = Path(folder, "sample.csv")
        file.write_text(sample, encoding="utf-8")
        query = "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, ignore_errors = true)"
        return database.execute(query, [str(file)]).fetchall()[0][0]


def _header_row(head: list[list[str]]) -> int:
    """Titles and notes above the header fill far fewer cells than the table's rows do."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    widest = max(filled)
    # A saved index leaves the first name blank.
    return next(
        number
        for number, (count, row) in enumerate(zip(filled, head, strict=True))
        if count > widest / 2 or (count == widest - 1 and count and not row[0].strip())
    )


def _body(grid: pd.DataFrame, header: list[str], path: Path) -> pd.DataFrame:
    """The grid under its names, without empty rows, repeated headers and nameless empty columns."""
    lengths = np.array([text_lengths(cells) for _, cells in grid.items()]).T
    if lengths.max(initial=0) > MAX_CELL_CHARACTERS:
        raise InputError(f"{path} has a cell of over {MAX_CELL_CHARACTERS:,} characters. Look for an unclosed quote.")
    overlong = np.flatnonzero(lengths[:, len(header) :].any(axis=1))
    if len(overlong) or not pd.api.types.is_integer_dtype(grid.index):
        row = grid.index[overlong[0]] + 1 if len(overlong) else 1
        raise InputError(f"Row {row} of {path} has more cells than the header. Quote cells that hold the separator.")
    keep = lengths.sum(axis=1) > 0
    for row in np.flatnonzero((grid.iloc[:, 0] == header[0]).to_numpy(dtype=bool, na_value=False)):
        keep[row] &= grid.iloc[row, : len(header)].tolist() != header
    used = [number for number, name in enumerate(header) if name.strip() or lengths[:, number].any()]
    names = distinct_names(header[number].strip() or f"Unnamed: {number}" for number in used)
    return grid.iloc[slice(None) if keep.all() else keep, used].set_axis(names, axis=1).reset_index(drop=True)
