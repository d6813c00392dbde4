"""The file's inputs, one for each column, and how they become the stack's rows."""

from typing import Any

import numpy as np
import pandas as pd

from autostack.data.categories import CategoryFormat
from autostack.data.durations import DAY
from autostack.data.rows import Rows
from autostack.data.schema import Column, Schema, single
from autostack.data.table import Table
from autostack.data.text import TOKEN, Vocabulary
from autostack.encoding.encoders import joined
from autostack.export.onnx.graph import CONTRIB
from autostack.export.onnx.routines import look_up
from autostack.export.onnx.traced import Traced, emit, lowers
from autostack.learners.arrays import Array, primitive, repeated

STRING_KINDS = ("category", "text")


@primitive
def _codes(levels: CategoryFormat, cells: Array) -> Array:
    return levels.read(pd.Series(cells, dtype=object), Table(pd.DataFrame()))[0]


@primitive
def _counts(vocabulary: Vocabulary, cells: Array) -> Any:
    return vocabulary.counts(pd.Series(cells, dtype=object))


def _lowered(cells: Traced) -> Traced:
    """Only the C locale is on every machine, and it lowers ASCII alone. Other letters' cases are listed."""
    return emit("StringNormalizer", cells.example, [cells], case_change_action="LOWER", locale="C")


def _ascii_lower(text: str) -> str:
    return text.encode(errors="replace").lower().decode()


def _cases(text: str) -> list[str]:
    return (
        [text]
        if text.isascii()
        else [_ascii_lower(each) for each in (text, text.upper(), text.title(), text.capitalize())]
    )


@lowers(_codes)
def _traced_codes(levels: CategoryFormat, cells: Traced) -> Traced:
    texts = [*levels.levels, *levels.spellings]
    texts = list(
        dict.fromkeys(texts if levels.keep_case else (each for text in texts for each in _cases(_ascii_lower(text))))
    )
    keys = np.array(texts, dtype=object)
    return look_up(
        keys, _codes(levels, keys).astype(np.float32), np.nan, cells if levels.keep_case else _lowered(cells)
    )


@lowers(_counts)
def _traced_counts(vocabulary: Vocabulary, cells: Traced) -> Traced:
    terms = sorted((term.split(" ") for term in vocabulary.places), key=len)
    numbers = {word: number for number, word in enumerate(dict.fromkeys(word for term in terms for word in term))}
    spelled = {each: number for word, number in numbers.items() for each in _cases(word) if each.lower() == word}
    marks = {"mark": 1, "mincharnum": 1, "pad_value": " "}  # the marks keep a batch of blank texts from being empty
    tokens = emit("Tokenizer", [[""]], [_lowered(cells)], domain=CONTRIB, tokenexp=TOKEN, **marks)
    singles = sum(len(term) == 1 for term in terms)
    return emit(
        "TfIdfVectorizer",
        np.zeros((1, vocabulary.width), np.float32),
        [look_up(np.array(list(spelled), dtype=object), np.array(list(spelled.values())), -1, tokens)],
        mode="TF",
        min_gram_length=1,
        max_gram_length=len(terms[-1]),
        max_skip_count=0,
        ngram_counts=[0, singles][: len(terms[-1])],
        ngram_indexes=[vocabulary.places[" ".join(term)] for term in terms],
        pool_int64s=[numbers[word] for term in terms for word in term],
    )


def typed_rows(schema: Schema, inputs: dict[str, Any]) -> Rows:
    """From arrays, or from their stand-ins."""
    by_kind = {kind: [each for each in schema.columns if each.kind == kind] for kind in (*STRING_KINDS, "date")}
    numbers = [column for column in schema.columns if column.kind not in by_kind]
    parts = [_codes(column.format, inputs[column.name])[:, None].astype(np.float32) for column in by_kind["category"]]
    parts += [column.features(inputs[column.name]) for column in by_kind["date"]]
    if numbers:  # as one block, since each node of a graph takes its time
        block = np.column_stack([inputs[column.name] for column in numbers])
        parts.append(single(block - np.array([column.origin for column in numbers])))
    spans, counts = schema.spans, [_counts(column.format, inputs[column.name]) for column in by_kind["text"]]
    places = [place for column in (*by_kind["category"], *by_kind["date"], *numbers) for place in spans[column.name]]
    values = np.hstack(parts)[:, np.argsort(places)] if parts else repeated(np.zeros((1, 0), np.float32), counts[0])
    exposure = inputs[schema.exposure.name] if schema.exposure else None
    return Rows(values, joined(counts) if counts else None, exposure=exposure)


def inputs_like(schema: Schema, rows: Rows) -> dict[str, Array]:
    """Inputs that give nearly these rows. A text is its known words in any order."""

    def cells(column: Column) -> Any:
        if column is schema.exposure:
            return rows.exposure
        if column.kind == "text":
            terms, counts = np.array(list(column.format.places)), rows.words[:, schema.word_spans[column.name]]
            return np.array([", ".join(terms[row.indices]).title() for row in counts], dtype=object)
        values = rows.values[:, spans[column.name][0]].astype(float)
        if column.kind == "category":
            return np.array([*column.levels, ""], dtype=object)[np.nan_to_num(values, nan=-1).astype(int)]
        return np.round(values * DAY + column.origin) if column.kind == "date" else values + column.origin

    spans = schema.spans
    return {column.name: cells(column) for column in schema.required}
