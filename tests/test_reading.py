"""Files as people save them give the clean file's result."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import customers, problem

from autostack import InputError
from autostack.data import reading
from autostack.data.cells import TEXT, parse_dates, parse_numbers

CLEAN = customers(80)


def text(frame=CLEAN, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def dated(spelling):
    return CLEAN.assign(joined=pd.to_datetime(CLEAN.joined).dt.strftime(spelling))


EUROPEAN_SPEND = CLEAN.spend.map(lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")))
MESSY = {
    "semicolons": text(sep=";").encode(),
    "tabs": text(sep="\t").encode(),
    "pipes": text(sep="|").encode(),
    "european excel": text(dated("%d.%m.%Y"), sep=";", decimal=",").replace("\n", "\r\n").encode("cp1252"),
    "european thousands": text(CLEAN.assign(spend=EUROPEAN_SPEND), sep=";").encode(),
    "currency": text(CLEAN.assign(spend=CLEAN.spend.map("${:,.2f}".format))).encode(),
    "byte-order mark": text().encode("utf-8-sig"),
    "utf-16": text(sep="\t").encode("utf-16"),
    "windows": text().encode("cp1252"),
    "old mac line ends": text().replace("\n", "\r").encode(),
    "title": ("Customer report\nExported 2024-01-05, 10:00\n\n" + text()).encode(),
    "padded title": ("Customer report,,,,,,,\n,,,,,,,\n" + text()).encode(),
    "sep line": ("sep=;\n" + text(sep=";")).encode(),
    "empty rows": text().replace("\nC0-00010", "\n\n,,,,,,,\nC0-00010").encode() + b"\n\n",
    "repeated header": text().replace("\nC0-00010", "\n" + text().partition("\n")[0] + "\nC0-00010").encode(),
    "trailing separators": text().replace("\n", ",\n").encode(),
    "spaces after commas": text().replace(",", ", ").encode(),
    "all quoted": text(quoting=1).encode(),
    "letter case": text(CLEAN.assign(city=CLEAN.city.str.upper(), member=CLEAN.member.str.title())).encode(),
    "us dates": text(dated("%m/%d/%Y")).encode(),
    "short dates": text(dated("%d/%m/%y")).encode(),
    "named months": text(dated("%d-%b-%Y")).encode(),
    "long dates": text(dated("%B %d, %Y")).encode(),
}


def assert_reads_as_clean(path):
    Path("clean.csv").write_text(text(), encoding="utf-8")
    clean, messy = problem("clean.csv", "churn"), problem(path, "churn")
    np.testing.assert_array_equal(messy.dataset.rows.values, clean.dataset.rows.values)
    np.testing.assert_array_equal(messy.dataset.y, clean.dataset.y)
    # As new rows for a stack that was trained on the clean file.
    np.testing.assert_array_equal(clean.schema.conform(reading.as_table(path)).values, clean.dataset.rows.values)


@pytest.mark.parametrize("kind", MESSY)
def test_messy_text_file(kind):
    Path("messy.csv").write_bytes(MESSY[kind])
    assert_reads_as_clean("messy.csv")


def test_other_formats():
    Path("table.csv.gz").write_bytes(gzip.compress(MESSY["european excel"]))
    CLEAN.to_csv("table.zip", index=False)
    typed = CLEAN.assign(joined=pd.to_datetime(CLEAN.joined))
    typed.to_parquet("table.parquet")
    with pd.ExcelWriter("table.xlsx") as workbook:
        typed.to_excel(workbook, index=False, startrow=2)
        workbook.sheets["Sheet1"]["A1"] = "Customer report"
    for path in ("table.csv.gz", "table.zip", "table.parquet", "table.xlsx"):
        assert_reads_as_clean(path)


def test_polars_frame():
    import polars

    assert_reads_as_clean(polars.from_pandas(CLEAN))


def test_chunks_add_up_to_the_file(monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_CELLS", 100)
    Path("table.csv").write_bytes(MESSY["empty rows"])
    assert len(list(reading.read_chunks(Path("table.csv")))) > 5
    assert_reads_as_clean("table.csv")


def test_an_accent_after_the_first_block_sets_the_encoding(monkeypatch):
    monkeypatch.setattr(reading, "SAMPLE_BYTES", 500)
    Path("late.csv").write_bytes(("city,n\n" + "Paris,1\n" * 300 + "Besançon,2\n").encode("cp1252"))
    assert reading.as_table("late.csv").frame.city.iloc[-1] == "Besançon"


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("utf-8", ["Moë Bânü-Seçdâvä", "Besançon"]),
        ("cp1252", ["Moë Bânü-Seçdâvä", "Besançon"]),
        ("utf-8", ["é", "a"]),
        ("utf-16", ["é", "北"]),
        ("utf-16", ["plain", "words"]),
        ("cp1252", ["5 €", "free"]),
        ("cp1252", ["café", "tea"]),
        ("gb18030", ["男", "女"]),
        ("cp1252", ["München", "Düsseldorf"]),
        ("cp1252", ["£5 voucher", "20 °C"]),
        ("cp1252", ["São João", "Ñandú"]),
        ("cp1251", ["Москва", "Нижний Новгород"]),
        ("gb18030", ["北京市", "上海浦东新区"]),
        ("cp932", ["東京都", "さいたま市"]),
    ],
)
def test_encodings(encoding, words):
    Path("words.csv").write_bytes(text(CLEAN.assign(city=words * 40)).encode(encoding))
    assert list(reading.as_table("words.csv").frame.city[:2]) == words


def test_ambiguous_dates_are_refused_until_the_order_is_given():
    frame = CLEAN.assign(joined=[f"0{1 + row % 9}/0{1 + row % 7}/2021" for row in range(80)])
    with pytest.raises(InputError, match=r"'joined'.*day-first or month-first.*date-dmy"):
        problem(frame, "churn")
    assert problem(frame, "churn", type=["joined=date-dmy"]).schema.columns[-1].day_first
    assert parse_dates(pd.Series(["03/04/2021"]), day_first=True)[0][0] == np.datetime64("2021-04-03")


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("0,5", ".", 0.5),
        ("1 234,5", ",", 1234.5),
        ("(12.5)", ".", -12.5),
        ("−3", ".", -3),
        ("１２.５", ".", 12.5),
        ("12%", ".", 0.12),
        ("1E3", ",", 1000),
        ("TRUE", ".", 1),
    ],
)
def test_number_spellings(cell, decimal, value):
    assert parse_numbers(pd.Series([cell], dtype=TEXT), decimal)[0][0] == pytest.approx(value)


@pytest.mark.parametrize("seed", range(3))
def test_any_number_survives_either_convention(seed):
    random = np.random.default_rng(seed)
    values = (random.normal(size=300) * 10.0 ** random.integers(-2, 8, 300)).round(3)
    english = pd.Series([f"{value:,.3f}" for value in values], dtype=TEXT)
    np.testing.assert_allclose(parse_numbers(english)[0], values)
    np.testing.assert_allclose(parse_numbers(english.str.translate(str.maketrans(",.", ".,")), ",")[0], values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"a,b\n", "no rows"),
        (b"a,b,c\n" + b"1,2,3\n" * 5 + b"1,2,3,4\n", "Row 6 .* more cells"),
        (b"a,b\n1," + b"x" * 1_100_000 + b"\n", "1,000,000 characters"),
        (",".join(f"c{number}" for number in range(20_001)).encode() + b"\n", "limit is 20,000"),
    ],
    ids=["empty", "header only", "overlong row", "huge cell", "too wide"],
)
def test_refusals(content, message):
    Path("bad.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        reading.as_table("bad.csv")


def test_repeated_headers_are_numbered():
    Path("twice.csv").write_text("a,a,b,a\n1,2,3,4\n")
    assert list(reading.as_table("twice.csv").frame) == list(pd.read_csv("twice.csv"))
