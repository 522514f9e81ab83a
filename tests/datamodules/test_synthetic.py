from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from datamodules.errors import UserError
from datamodules.sources import synthetic

DOMAINS = {
    "plain": {"prevalence": 0.5, "tint": [0, 0, 0], "noise": 0.01},
    "warm": {"prevalence": 0.2, "tint": [0.08, 0, -0.1], "noise": 0.01},
}


def read(root, *names, lesions=100):
    return synthetic.read(
        required=names, optional=[], root=str(root), lesions=lesions, pixels=24, domains=DOMAINS
    ).rows


def colours(rows, *, of_lesion):
    pictures = ([np.asarray(Image.open(x)) for x in pair] for pair in rows[["path", "mask"]].values)
    return np.array([image[(mask > 0) == of_lesion].mean(axis=0) for image, mask in pictures])


def test_lesions_are_learnable_but_overlap_and_domains_are_shifted(tmp_path):
    rows = read(tmp_path, "plain", "warm")
    plain, warm = (part for _, part in rows.groupby("domain"))
    red, _, blue = colours(plain, of_lesion=True).T
    assert 0.65 < roc_auc_score(plain["label"], blue - red) < 0.95
    shift = colours(warm, of_lesion=False).mean(0) - colours(plain, of_lesion=False).mean(0)
    assert shift / 255 == pytest.approx(DOMAINS["warm"]["tint"], abs=0.02)
    assert [x["label"].mean() for x in (plain, warm)] == pytest.approx([0.5, 0.2], abs=0.12)
    assert rows.groupby("lesion")[["label", "patient"]].nunique().max().tolist() == [1, 1]
    assert len(rows) > rows["lesion"].nunique() == 200 > rows["patient"].nunique()


def test_the_same_images_are_drawn_anywhere_and_more_lesions_only_add_to_them(tmp_path):
    few, more = (read(tmp_path / str(count), "plain", lesions=count) for count in (3, 5))
    for first, second in zip(few["path"], more["path"][: len(few)], strict=True):
        assert Path(first).read_bytes() == Path(second).read_bytes()


def test_a_mistyped_domain_gets_the_nearest(tmp_path):
    with pytest.raises(UserError, match="Did you mean 'warm'"):
        read(tmp_path, "worm")
