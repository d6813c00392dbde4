"""Free text, as counts of words and word pairs."""

import re
import unicodedata
from array import array
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from autostack.data.cells import TEXT, category_key, tidy
from autostack.storage import stored

HASHED_WORDS = 2**18
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese have no spaces, so each character is a word. So is an emoji.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0001faff"
# Accents and the vowel signs of Hebrew, Arabic and India's scripts, which \w leaves out.
_SIGNS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
WORD = rf"[{UNSPACED}]|(?:[^\W{UNSPACED}]|[{_SIGNS}])+"


@stored("text")
@dataclass(frozen=True)
class HashedWords:
    """How searches of format 1 read text."""

    word: str = WORD  # a regular expression
    width = HASHED_WORDS

    def counts(self, cells: pd.Series) -> Any:
        from sklearn.feature_extraction.text import HashingVectorizer

        hasher = HashingVectorizer(
            n_features=HASHED_WORDS,
            token_pattern=self.word,
            ngram_range=(1, 2),
            alternate_sign=False,
            norm=None,
            dtype=np.float32,
        )
        return hasher.transform([category_key(text) or "" for text in cells.astype(TEXT).fillna("")] or [""])[
            : len(cells)
        ]


_BETWEEN_WORDS = (
    "\\x00-/:-@\\[-\\^`{-\xbf\xd7\xf7\u060c\u061b\u061f\u06d4\u0964\u0965\u2000-\u25ff\u27c0-\u303f\ufe00-\uff0f"
)
TOKEN = f"[{UNSPACED}]|[^{_BETWEEN_WORDS}{UNSPACED}]+"  # it means the same to Python and to ONNX Runtime's RE2
MOST_TERMS, READ_CHARACTERS = 2**17, 20_000_000


def _tokens(text: str) -> list[str]:
    return re.findall(TOKEN, unicodedata.normalize("NFKC", text).lower())


def _terms(text: str) -> list[str]:
    words = _tokens(text)
    return [*words, *map(" ".join, pairwise(words))]


@stored("vocabulary")
@dataclass(frozen=True)
class Vocabulary:
    lines: str  # a word or a pair of words on each

    @classmethod
    def of(cls, cells: pd.Series) -> Vocabulary:
        """The terms that at least two texts have."""
        texts = cells.astype(TEXT).dropna().sample(frac=1, random_state=0)
        texts = texts[texts.str.len().cumsum().shift(fill_value=0) < READ_CHARACTERS]
        counts = Counter(term for text in texts if tidy(text) for term in dict.fromkeys(_terms(text)))
        return cls("\n".join(sorted(term for term, count in counts.most_common(MOST_TERMS) if count > 1)))

    @cached_property
    def places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.lines.split("\n"))}

    @property
    def width(self) -> int:
        return len(self.places)

    def counts(self, cells: pd.Series) -> Any:
        import scipy.sparse

        places, found, ends = self.places, array("i"), [0]
        for text in cells.astype(TEXT).fillna(""):
            found.extend([places[term] for term in _terms(text) if term in places] if tidy(text) else ())
            ends.append(len(found))
        counts = scipy.sparse.csr_matrix((np.ones(len(found), np.float32), found, ends), (len(cells), self.width))
        counts.sum_duplicates()
        return counts
