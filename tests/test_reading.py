"""Files as people save them give the clean file's result."""

import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import customers, problem

from autostack import InputError
from autostack.data import delimited, reading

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
    "spaces": text(sep=" ").encode(),
    "totals": (text() + f"Total,{CLEAN.age.sum()},{CLEAN.spend.sum():.2f},,,,,\n").encode(),
    "unlabelled totals": (text() + f",{CLEAN.age.sum()},{CLEAN.spend.sum():.2f},,,,,\n").encode(),
    "subtotals": text().replace("\nC0-00010", f"\nSubtotal,,{CLEAN.spend[:10].sum():.2f},,,,,\nC0-00010").encode(),
    "units": text().replace("\nC0-00000", "\n,years,EUR,,,,,\nC0-00000").encode(),
    "group names": ("Who,Facts,Money,Place,Staff,,,\n" + text()).encode(),
    "code fence": f"```csv\n{text()}```\n".encode(),
    "footnote": (text() + ",,,,,,,\nSource: the ledger,,,,,,,\n").encode(),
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
    monkeypatch.setattr(reading, "HEAD_ROWS", 10)
    Path("table.csv").write_bytes(MESSY["empty rows"])
    assert len(list(reading.read_chunks(Path("table.csv")))) > 2
    assert_reads_as_clean("table.csv")


def test_an_accent_after_the_first_block_sets_the_encoding(monkeypatch):
    monkeypatch.setattr(delimited, "SAMPLE_BYTES", 500)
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


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"a,b\n", "no rows"),
        (b"a,b,c\n" + b"1,2,3\n" * 5 + b"1,2,3,4\n", "Row 6 .* more cells"),
        (b"a,b\n1," + b"x" * 1_100_000 + b"\n", "1000000"),
        (b"0.5,1.2,red\n0.7,0.2,red\n0.1,3.2,blue\n", "no header line"),
        (b"red,big\n" + b"red,small\nblue,big\n" * 9, "no header line"),
        (",".join(f"c{number}" for number in range(20_001)).encode() + b"\n", "limit is 20,000"),
    ],
    ids=["empty", "header only", "overlong row", "huge cell", "no header", "no header over words", "too wide"],
)
def test_refusals(content, message):
    Path("bad.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        reading.as_table("bad.csv")


def test_repeated_headers_are_numbered():
    Path("twice.csv").write_text("a,a,b,a\n1,2,3,4\n")
    assert list(reading.as_table("twice.csv").frame) == list(pd.read_csv("twice.csv"))


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("second", ['"so" they say', 'a pipe of 5"', "nothing odd"])
def test_a_stray_quote_loses_no_row(separator, second):
    notes = [f"note {number}" for number in range(600)]
    notes[300], notes[450] = '"never closed', second
    Path("notes.txt").write_text("".join(f"{note}{separator}x\n" for note in ["note", *notes]).replace("x", "kind", 1))
    read = list(reading.as_table("notes.txt").frame.note)
    assert len(read) == 600 and read[:450] == notes[:450]


@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_quoted_cell_keeps_its_line_breaks_and_separators(separator):
    frame = pd.DataFrame({"note": ['one, two\nthree "3"', "a\tb\n\nc", "plain"] * 5, "n": map(str, range(15))})
    frame.to_csv("notes.txt", sep=separator, index=False)
    assert reading.as_table("notes.txt").frame.to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ('"a" "b"\n"r1" 1 2\n"r2" 3 4\n', ["Unnamed: 0", "a", "b"]),
        ("a,b\nr1,1,2\nr2,3,4\n", ["Unnamed: 0", "a", "b"]),
        ("mass (kg, dry);cost (EUR, net)\n1,5;2,25\n3,5;4,75\n", ["mass (kg, dry)", "cost (EUR, net)"]),
        ("  width   height\n  1.500   22.25\n 13.250    4.00\n", ["width", "height"]),
        ("tags,n\na;b,1\nc;d,2\n", ["tags", "n"]),
        ("0,1,2\n5,3,8\n4,4,1\n", ["0", "1", "2"]),
        ("land,2019,2020,2021\nfr,5,3,8\nde,4,4,1\n", ["land", "2019", "2020", "2021"]),
        ("review\nvery good indeed\nnot good\n", ["review"]),
    ],
)
def test_headers_and_separators(content, names):
    Path("table.txt").write_text(content)
    frame = reading.as_table("table.txt").frame
    assert (list(frame), len(frame)) == (names, 2)


def test_the_separator_can_be_named():
    Path("table.txt").write_text("a:b,c\n1:2,5\n3:4,5\n")
    assert list(reading.as_table("table.txt", ":").frame) == ["a", "b,c"]
    with pytest.raises(InputError, match="one character"):
        reading.as_table("table.txt", "::")


def test_rows_that_only_resemble_totals_or_notes_stay():
    Path("table.csv").write_text("brand,litres\n" + "Shell,10\nEsso,25\n" * 6 + "Total,31\n")
    assert len(reading.as_table("table.csv").frame) == 13
    Path("table.csv").write_text("id,age,city\nA,1,Rome\nB,2,Oslo\nC,,\n")
    assert len(reading.as_table("table.csv").frame) == 3


def test_an_endless_line_is_refused_before_it_is_held():
    with gzip.open("bomb.csv.gz", "wb", compresslevel=1) as file:
        file.writelines([b"a,b\n1,", *[b"x" * 10**7] * 20])
    tracemalloc.start()
    with pytest.raises(InputError, match="line of over 20,000,000"):
        reading.as_table("bomb.csv.gz")
    assert tracemalloc.get_traced_memory()[1] < 100e6
    tracemalloc.stop()
