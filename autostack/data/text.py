"""Free text, as counts of hashed words and word pairs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autostack.data.cells import TEXT, category_key
from autostack.storage import stored

HASHED_WORDS = 2**18
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese have no spaces, so each character is a word. So is an emoji.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0001faff"
# Accents and the vowel signs of Hebrew, Arabic and India's scripts, which \w leaves out.
_SIGNS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
WORD = rf"[{UNSPACED}]|(?:[^\W{UNSPACED}]|[{_SIGNS}])+"


@stored("text")
@dataclass(frozen=True)
class TextFormat:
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
