import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.running import ROOT


def test_stages_are_measured_against_their_peers_and_added_to_the_file(tmp_path):
    out = tmp_path / "results.json"
    earlier = {"section": "startup", "conditions": {}, "row": {"case": "earlier", "seconds": 1.5}}
    out.write_text(json.dumps([earlier]))
    options = "stages --smoke --laps 1 --backbone resnet18 --stage jigsaw --stage dino_head"
    words = [sys.executable, "-m", "benchmarks", *options.split(), "--out", out]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr

    _, jigsaw, dino = (record["row"] for record in json.loads(out.read_text()))
    assert jigsaw["x usual"]["value"] == pytest.approx(jigsaw["ours"] / jigsaw["usual"])
    assert jigsaw["of ceiling"]["value"] == pytest.approx(jigsaw["ours"] / jigsaw["ceiling"])
    assert ("tuned" in dino) == bool(find_spec("lightly"))
    assert "| earlier | 1.5 |" in done.stdout
    assert "| dino_head, resnet18 | 16 |" in done.stdout
