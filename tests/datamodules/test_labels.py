import numpy as np
import pandas as pd
import pytest

from datamodules.errors import UserError
from datamodules.sources.labels import read_labels, vocabulary


def labels(cells, **words):
    series = pd.Series(cells, index=range(2, len(cells) + 2), dtype=str)
    return read_labels(series, vocabulary(**words), "row").tolist()


def test_usual_words():
    assert labels(["1", "1.0", "1,0", "Melanoma", " MEL ", "TRUE", "\uff11"]) == [1] * 7
    assert labels(["0", "0,00", "Nevus", "Non-Melanoma", "not_melanoma", "no"]) == [0] * 6
    assert np.isnan(labels(["", "N/A", "?", "Unknown"])).all()


@pytest.mark.parametrize("word", ["0.5", "bcc", "2", "-1", "-", "malignant", "melanoma?"])
def test_an_unknown_label_is_never_a_negative(word):
    with pytest.raises(UserError) as error:
        labels(["1", "0", word, word])
    assert f"'{word}' (row 4)" in str(error.value)


def test_the_suggested_override_keeps_the_words_that_were_understood():
    with pytest.raises(UserError, match=r"data.negative=\[nevus,'seb k'\]"):
        labels(["Melanoma", "Nevus", "Seb K"])


def test_given_words_replace_the_usual_ones_of_their_class():
    assert labels(["2", "1.0"], positive=2, negative=[1.0]) == [1, 0]
    assert labels(["Yes", "TRUE", "no"], negative=True, positive=False) == [0, 0, 1]
    assert np.isnan(labels(["", "BCC", "0"], ignore=["bcc", 0])).all()
    with pytest.raises(UserError, match="'melanoma'"):
        labels(["melanoma"], positive="bcc")


def test_a_word_cannot_be_in_two_classes():
    with pytest.raises(UserError, match=r"both data\.positive and data\.negative"):
        vocabulary(positive=1, negative="1.0")
