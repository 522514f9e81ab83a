"""Nothing that a stage writes needs lesionlab, or an unpickled object, to be opened."""

import shutil
import subprocess
import sys

from callbacks.resumable import AtomicCheckpointIO
from tests.running import run

OPEN_ALL = """
import json, pathlib, sys, torch
from safetensors.torch import load_file
readers = {
    ".ckpt": lambda file: torch.load(file, weights_only=True),
    ".safetensors": load_file,
    ".json": lambda file: json.loads(file.read_text()),
    ".csv": pathlib.Path.read_text,
}
for file in sys.argv[1:]:
    readers[pathlib.Path(file).suffix](pathlib.Path(file))
"""


def test_every_file_opens_in_a_new_process_with_weights_only(runs, tmp_path, monkeypatch):
    save = AtomicCheckpointIO.save_checkpoint

    def save_and_keep(self, checkpoint, path, *rest, **options):
        save(self, checkpoint, path, *rest, **options)
        [workshop] = runs.glob("unfinished/*")
        shutil.copy(path, tmp_path / f"{workshop.name.partition('-')[0]}-{experiment}.ckpt")

    monkeypatch.setattr(AtomicCheckpointIO, "save_checkpoint", save_and_keep)
    jobs = {
        "tf_jigsaw": ["finetune.epochs=2", "pretext.epoch_steps=1"],
        "dino_aada": ["aada.rounds=1", "aada.epochs=2", "classifier.epochs=2"],
        "dino_probe": ["probe=forest"],
    }
    for experiment, overrides in jobs.items():
        run(runs, experiment, "checkpoint_seconds=0", *overrides)
    checkpoints = sorted(tmp_path.glob("*.ckpt"))
    assert [file.stem for file in checkpoints] == [
        "aada-dino_aada",
        "classifier-dino_aada",
        "dann-dino_aada",
        "finetune-tf_jigsaw",
        "pretext-dino_aada",
        "pretext-tf_jigsaw",
    ]
    files = [file for part in ("stages", "scores") for file in runs.glob(f"{part}/*/*")]
    subprocess.run([sys.executable, "-c", OPEN_ALL, *checkpoints, *files], check=True)
