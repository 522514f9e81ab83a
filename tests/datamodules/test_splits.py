import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from datamodules.errors import UserError
from datamodules.identity import identify
from datamodules.manifest import manifest
from datamodules.splits import folds, label_subset, source_split, target_split

seeds = st.integers(0, 1000)
images = st.lists(st.tuples(st.integers(0, 15), st.integers(0, 1)), min_size=1, max_size=40)


def table(pairs, split=""):
    """A row for each (group, label)."""
    rows = pd.DataFrame(pairs, columns=["group", "label"])
    return rows.astype({"group": str, "label": float}).assign(split=split)


def singles(positives, count):
    return table([(at, at < positives) for at in range(count)])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for at in range(12):
        (folder / str(at)).write_text(str(at % 9))  # three files are copies
    return folder


@given(st.lists(st.tuples(*[st.integers(0, 11)] * 3), min_size=1, max_size=10))
def test_groups_are_what_patients_lesions_and_bytes_connect(files, drawn):
    rows = pd.DataFrame(
        {
            "id": f"image {at}",
            "patient": str(patient) if patient < 5 else "",
            "lesion": str(lesion) if lesion < 6 else "",
            "path": str(files / str(file)),
        }
        for at, (patient, lesion, file) in enumerate(drawn)
    )
    links = [
        [a[0] == b[0] < 5 or a[1] == b[1] < 6 or a[2] % 9 == b[2] % 9 for b in drawn] for a in drawn
    ]
    expected = connected_components(np.array(links))[1]
    rows = manifest(rows)
    groups = identify(rows, files / "digests.json")["group"]
    assert pd.factorize(groups)[0].tolist() == pd.factorize(expected)[0].tolist()
    assert identify(rows[::-1], files / "digests.json")["group"][::-1].equals(groups)


def test_an_isic_image_is_known_under_another_name_and_without_its_file(tmp_path):
    names = ["ISIC_0000001", "ISIC_0000001_downsampled", "ISIC_0000002"]
    rows = manifest(pd.DataFrame({"id": names, "path": str(tmp_path / "gone.jpg")}))
    found = identify(rows, tmp_path / "digests.json")
    assert pd.factorize(found["group"])[0].tolist() == [0, 0, 1]
    assert set(found["path"]) == {""}


@pytest.mark.parametrize("split", [source_split, target_split])
def test_a_patients_melanoma_and_nevus_stay_on_one_side(tmp_path, split):
    at = np.arange(100)
    rows = manifest(pd.DataFrame({"id": at, "patient": at // 2, "label": at % 2}))
    parts = split(identify(rows, tmp_path / "digests.json"), 0).groupby(rows["patient"])
    assert parts.nunique().max() == 1
    assert parts.first().nunique() > 1


@pytest.mark.parametrize("split", [source_split, target_split])
@given(images, images, seeds)
def test_no_group_crosses_and_new_rows_or_corrected_labels_move_nothing(split, old, new, seed):
    grown = table(new + [(group, 1 - label) for group, label in old])
    parts = split(grown, seed)
    assert parts.groupby(grown["group"]).nunique().max() == 1
    assert parts[len(new) :].tolist() == split(table(old), seed).tolist()


def test_parts_have_their_stated_shares_and_follow_the_seed():
    rows = singles(0, 5000)
    shares = [split(rows, 0).value_counts(normalize=True) for split in (source_split, target_split)]
    assert dict(shares[0]) == pytest.approx({"train": 0.7, "val": 0.1, "test": 0.2}, abs=0.02)
    assert dict(shares[1]) == pytest.approx({"pool": 0.5, "test": 0.5}, abs=0.02)
    assert (target_split(rows, 0) == target_split(rows, 1)).mean() == pytest.approx(0.5, abs=0.03)
    assert set(source_split(rows, 0, hold_out=False)) == {"train"}


@given(seeds)
def test_prescribed_parts_are_kept_and_blank_rows_follow_their_group(seed):
    given = ["train", "val", "test", "", "", "", ""]
    rows = table([(group, 0) for group in "abcabcd"], given)
    assert source_split(rows, seed).tolist() == [*given[:3], *given[:3], "train"]
    assert target_split(rows, seed).tolist() == ["pool", "pool", "test"] * 2 + ["pool"]


def test_validation_is_drawn_from_a_prescribed_training_part():
    rows = singles(0, 2000).assign(split=["train"] * 1500 + ["test"] * 500)
    parts = source_split(rows, 0)
    assert (parts == "test").equals(rows["split"] == "test")
    assert (parts == "val").sum() == pytest.approx(150, abs=35)


@given(st.integers(1, 199), st.integers(2, 200), st.integers(2, 200), st.integers(1, 200), seeds)
def test_label_subsets_are_nested_and_stratified(positives, first, second, groups, seed):
    rows = table([(at % groups, at < positives) for at in range(200)])
    sizes = sorted([first, second])
    small, large = (label_subset(rows, size / 200, seed) for size in sizes)
    assert set(small.index) <= set(large.index)
    for subset, size in zip((small, large), sizes, strict=True):
        assert len(subset) == size
        assert 0 < subset["label"].sum() < size
        assert abs(subset["label"].sum() - size * positives / 200) < 1


@pytest.mark.parametrize(("positives", "kept"), [(374, 4), (10, 1)])
def test_twenty_of_two_thousand_always_have_a_melanoma(positives, kept):
    rows = singles(positives, 2000)
    subsets = [label_subset(rows, 0.01, seed) for seed in range(20)]
    assert {(len(x), x["label"].sum()) for x in subsets} == {(20, kept)}
    assert len({tuple(x.index) for x in subsets}) == 20


@pytest.mark.parametrize(("positives", "message"), [(0, "both classes"), (5, "Use 0.1 or more")])
def test_too_few_labels_are_refused(positives, message):
    with pytest.raises(UserError, match=message):
        label_subset(singles(positives, 20), 0.05, 0)


@given(images, st.integers(2, 5), seeds)
def test_folds_partition_the_groups_and_leave_both_classes_to_train_on(pairs, count, seed):
    rows = table(pairs)
    count_possible = min(count, *(len({g for g, y in pairs if y == label}) for label in (0, 1)))
    held = folds(rows, count, 2, seed)
    assert len(held) == (2 * count_possible if count_possible > 1 else 0)
    for repeat in filter(None, (held[:count_possible], held[count_possible:])):
        assert sorted(group for fold in repeat for group in fold) == sorted(set(rows["group"]))
        positives = [len(fold & set(rows["group"][rows["label"] == 1])) for fold in repeat]
        assert max(positives) - min(positives) <= 1
        assert all(set(rows["label"][~rows["group"].isin(fold)]) == {0, 1} for fold in repeat)


def test_patients_with_both_classes_never_take_all_benign_images_into_one_fold():
    rows = table([("a", 0), ("a", 1), ("b", 0), ("b", 1), ("c", 1)])
    assert not any(fold >= {"a", "b"} for fold in folds(rows, 2, 20, 0))
