import json
import re

import pytest

from tests.running import model, run

WATCHED = """# @package _global_
defaults: [{task}]
pretext:
  watchers:
    probe: null
    retrieval: {{_target_: tests.lightning_modules.retrieval.Retrieval}}
"""


@pytest.mark.parametrize("task", ["jigsaw", "rotation"])
def test_a_view_of_a_real_image_learns_to_find_it(real_data, tmp_path, task):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/watched.yaml").write_text(WATCHED.format(task=task))
    images = real_data / "isic2017/ISIC-2017_Validation_Data"
    labels = real_data / "isic2017/ISIC-2017_Validation_Part3_GroundTruth.csv"
    data = ["data=table", f"data.path={labels}", f"data.images={images}"]
    data += ["data.columns.label=melanoma", "data.few_labels=0", "protocol=transductive"]
    longer = ["pretext.max_steps=null", "pretext.epochs=50", "finetune.epochs=1"]
    search = f"hydra.searchpath=[file://{tmp_path}]"
    folder = run(tmp_path / "runs", "watched", search, *longer, data=data)
    pretext = json.loads((model(folder) / "stage.json").read_text())["lineage"][1]
    record = tmp_path / f"runs/stages/pretext-{pretext['key']}/stage.json"
    (note,) = json.loads(record.read_text())["notes"]
    before, after = map(float, re.findall(r"([\d.]+)%", note))
    assert after > 5 * max(before, 100 / 150)
