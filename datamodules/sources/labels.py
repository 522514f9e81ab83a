"""The words that people write for melanoma (1), benign (0) and no label (NaN)."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence

import pandas as pd

from datamodules.errors import UserError, some

Word = str | float | bool
Words = Word | Sequence[Word] | None

# What people type where they have no value, spelled by `plain`.
PLACEHOLDERS = frozenset(
    {"", "?", "??", ".", "n/a", "#n/a", "n.a.", "na", "<na>", "nan", "none", "null"}
    | {"missing", "unknown", "unk", "not known", "not available", "tbd"}
)
# "malignant" is left out: it also covers carcinomas, so the user must say that it means melanoma.
USUAL = {
    "positive": {"1", "true", "yes", "positive", "mel", "melanoma", "melanomas"}
    | {"malignant melanoma", "melanoma in situ", "invasive melanoma", "melanoma invasive"},
    "negative": {"0", "false", "no", "negative", "benign", "non melanoma", "not melanoma"}
    | {"nv", "nevus", "naevus", "nevi", "naevi", "melanocytic nevus", "melanocytic naevus"},
    # Not "-", which could also mean negative.
    "ignore": {*PLACEHOLDERS, "unlabelled", "unlabeled", "unsure", "pending"},
}
_NO_VALUE = re.compile(r"[ \-\N{EN DASH}\N{EM DASH}]*|#[A-Z/0]+[!?]")
_VALUES = {"positive": 1.0, "negative": 0.0, "ignore": math.nan}


def plain(typed: Word) -> str:
    """One spelling for what people mean alike: ` Non-Melanoma ` and `non melanoma`; 1,0 and 1."""
    text = unicodedata.normalize("NFKC", str(typed)).strip().lower()
    if re.fullmatch(r"[+-]?[0-9]+([.,][0-9]+)?", text):
        return repr(float(text.replace(",", "."))).removesuffix(".0")
    # A lone + or - is a result, not a gap between words.
    return re.sub(r"(?<=\w)[\s_\-]+(?=\w)", " ", text)


def is_placeholder(typed: str) -> bool:
    """Whether a cell holds no value: a placeholder, dashes, or an error such as #REF!."""
    return plain(typed) in PLACEHOLDERS or bool(_NO_VALUE.fullmatch(typed))


def vocabulary(
    positive: Words = None, negative: Words = None, ignore: Words = None
) -> dict[str, float]:
    """The label of each `plain` word. Words given for a class replace its usual ones."""
    given = {"positive": positive, "negative": negative, "ignore": ignore}
    labels = {
        word: _VALUES[kind]
        for kind, words in USUAL.items()
        if given[kind] is None
        for word in words
    }
    claimed: dict[str, str] = {}
    for kind, words in given.items():
        for word in _plain_words(words):
            if claimed.setdefault(word, kind) != kind:
                raise UserError(
                    f"'{word}' is in both data.{claimed[word]} and data.{kind}. Keep it in one."
                )
            labels[word] = _VALUES[kind]
    return labels | {"": math.nan}


def read_labels(cells: pd.Series, labels: Mapping[str, float], where: str) -> pd.Series:
    """1, 0 or NaN for each cell. An error quotes the cell's index after `where`, as in "row 7"."""
    first = cells.drop_duplicates()
    known = {typed: labels[plain(typed)] for typed in first if plain(typed) in labels}
    unknown = first[~first.isin(list(known))]
    if len(unknown):
        raise UserError(_explain(unknown, known, where))
    return cells.map(known).astype("float64")


def _plain_words(words: Words) -> list[str]:
    if words is None:
        return []
    listed = [words] if isinstance(words, str | int | float) else list(words)
    # YAML turns an unquoted yes or no into a boolean.
    answers = ["yes" if word else "no" for word in listed if isinstance(word, bool)]
    return [plain(word) for word in [*listed, *answers]]


def _explain(unknown: pd.Series, known: Mapping[str, float], where: str) -> str:
    def override(kind: str) -> str:
        # As text, since NaN does not equal itself.
        same = [word for word, label in known.items() if word and str(label) == str(_VALUES[kind])]
        words = dict.fromkeys(plain(word) for word in [*same, unknown.iloc[0]])
        quoted = (word if re.fullmatch(r"[a-z0-9.]+", word) else repr(word) for word in words)
        return f'"data.{kind}=[{",".join(quoted)}]"'

    found = some((f"{typed!r} ({where} {at})" for at, typed in unknown.items()), most=20)
    return (
        f"Unknown labels: {found}. Correct them, or say what each means: for {unknown.iloc[0]!r}, "
        f"{override('positive')} if it is melanoma, {override('negative')} if it is benign, "
        f"or {override('ignore')} to leave it unlabelled."
    )
