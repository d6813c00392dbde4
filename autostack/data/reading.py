"""Files and frames to tables. Cells of a text file stay text until the schema types them."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autostack import settings
from autostack.data import delimited, layout
from autostack.data.cells import TEXT, as_text
from autostack.data.layout import HEAD_ROWS, Row
from autostack.data.numbers import decimal_mark
from autostack.data.table import Table, check_size, distinct_names
from autostack.errors import InputError, cause, log, option

CHUNK_CELLS = 2_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
PARQUET = (".parquet", ".pq")


def as_table(source: Any, sep: str | None = None) -> Table:
    """A table from a path, a pandas or Polars frame, an Arrow table, records, one record or an array."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | Path):
        return read_table(Path(source), sep)
    if hasattr(source, "to_pandas"):
        source = _from_arrow(source.to_arrow() if hasattr(source, "to_arrow") else source)
    if isinstance(source, dict):
        source = pd.DataFrame(source) if any(np.ndim(cells) for cells in source.values()) else [source]
    if isinstance(source, list) and source and isinstance(source[0], dict):
        source = pd.DataFrame(source, dtype=object).infer_objects()
    if is_array := not isinstance(source, pd.DataFrame):
        array = np.asarray(source, dtype=object if isinstance(source, list | tuple) else None)
        if array.ndim != 2:
            raise InputError(f"Expected a table of rows and columns, got {array.ndim} dimension(s). Reshape your data.")
        source = pd.DataFrame(array).infer_objects()
    given = source.columns.tolist()
    if given == list(range(len(given))):
        return Table(source.set_axis([f"x{number}" for number in given], axis=1), named=False, is_array=is_array)
    names = distinct_names(given)
    return Table(source if names == given else source.set_axis(names, axis=1))


def _from_arrow(table: Any) -> pd.DataFrame:
    """Whole numbers beside a blank stay whole, since a float would round a 64-bit identifier."""
    if not isinstance(table, pa.Table | pa.RecordBatch):
        return table.to_pandas()
    return table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}.get)


def read_table(path: Path, sep: str | None = None) -> Table:
    chunks, rows = [], 0
    for chunk in read_chunks(path, sep):
        chunks.append(chunk)
        rows += len(chunk.frame)
        check_size(rows, chunk.frame.shape[1])
    return replace(chunks[0], frame=pd.concat([chunk.frame for chunk in chunks], ignore_index=True))


def read_chunks(path: Path, sep: str | None = None) -> Iterator[Table]:
    """The file as one or more tables of bounded size."""
    if not path.is_file():
        raise InputError(f"{path} is a folder; give a file." if path.is_dir() else f"There is no file {path}.")
    suffix, rows, day_orders = path.suffix.lower(), 0, dict[str, str]()
    chunks = _parquet(path) if suffix in PARQUET else _workbook(path) if suffix in WORKBOOKS else _text(path, sep)
    try:
        for chunk in chunks:
            rows += len(chunk.frame)
            if len(chunk.frame):
                yield replace(chunk, day_orders=day_orders)
    except InputError, MemoryError:
        raise
    except Exception as error:  # every format's library has its own exceptions for a broken file
        raise InputError(
            f"Cannot read {path} as a table ({cause(error)}). Save it again as UTF-8 CSV or Parquet."
        ) from error
    if not rows:
        raise InputError(f"{path} has no rows. It needs a header and at least one row below it.")


def _parquet(path: Path) -> Iterator[Table]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        check_size(0, len(file.schema_arrow))
        for batch in file.iter_batches(max(1, CHUNK_CELLS // len(file.schema_arrow))):
            frame = _from_arrow(batch)
            yield as_table(frame.reset_index(drop=frame.index.names == [None]))


def _workbook(path: Path) -> Iterator[Table]:
    grid = pd.read_excel(path, engine="calamine", header=None, dtype=object, na_filter=False)
    yield from _sheet(([as_text(cell) for cell in row] for row in grid.to_numpy()), path, None)


def _text(path: Path, sep: str | None) -> Iterator[Table]:
    lines, head, size = delimited.lines_of(path), list[str](), 0
    while len(head) < HEAD_ROWS and (size < delimited.SAMPLE_BYTES or len(head) < 5) and (line := next(lines, "")):
        head.append(line)
        size += len(line)
    separator = settings.separator(sep) or delimited.find_separator(head)
    yield from _sheet(delimited.rows_of(itertools.chain(head, lines), separator), path, separator)


def _sheet(rows: Iterator[Row], path: Path, separator: str | None) -> Iterator[Table]:
    head = []
    for row in itertools.islice(rows, HEAD_ROWS):
        check_size(0, len(row) - (row[-1:] == [""]))
        head.append(row)
    if not any(map(any, head)):
        return
    header, batch = layout.split_header(head, path)
    cells = itertools.islice(itertools.chain.from_iterable(batch), 20_000)
    decimal = decimal_mark(cells, separator) if separator else "."
    used = [place for place, name in enumerate(header) if name.strip() or any(any(row[place:][:1]) for row in batch)]
    names = distinct_names(header[place].strip() or f"Unnamed: {place}" for place in used)
    done = 0
    while batch:
        batch += itertools.islice(rows, max(1, CHUNK_CELLS // len(header) - len(batch)))
        following = list(itertools.islice(rows, 20))
        if last := len(following) < 20:
            batch, following = layout.without_notes(batch + following, len(header), path), []
        frame = _frame(batch, header, done, path).iloc[:, used].set_axis(names, axis=1)
        table = Table(frame, typed=False, separator=separator, decimal=decimal)
        if totals := layout.totals_rows(table, whole=last and not done, last=last):
            log.warning(f"{len(totals):,} row(s) of totals in {path} are left out.")
            table = table.take(np.delete(np.arange(len(frame)), totals))
        yield table
        done, batch = done + len(batch), following


def _frame(rows: list[Row], header: Row, earlier: int, path: Path) -> pd.DataFrame:
    """The rows as text columns, without empty rows and repeated headers."""
    width, kept = len(header), []
    for number, row in enumerate(rows, earlier + 1):
        if len(row) != width and any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"Row {number} of {path} has more cells than the header. "
                f"Quote the cells that hold the separator, or name the right one with {option('sep')}."
            )
        if (any(row) or row == [""] * (width == 1) != []) and row != header:
            kept.append(row if len(row) == width else (row + [""] * width)[:width])
    cells = pa.array(kept, pa.list_(pa.large_string())).flatten()
    columns = (cells.take(np.arange(place, len(cells), width)) for place in range(width))
    return pd.DataFrame({place: pd.array(column, dtype=TEXT) for place, column in enumerate(columns)})
