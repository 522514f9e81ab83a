import tempfile

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback

from callbacks.collapse_alarm import CollapseAlarm
from callbacks.keep_best import KeepBest
from callbacks.online_probe import OnlineProbe
from callbacks.resumable import AtomicCheckpointIO, Resumable
from callbacks.throughput import Throughput
from tests.lightning_modules import tiny


class Killed(BaseException):
    pass


def probe():
    return OnlineProbe(tiny.images(6), tiny.images(6, 1), times=3, c=0.01)


METHODS = {
    "pirl": lambda: (*tiny.pirl(), [probe()]),
    "dino": lambda: (*tiny.dino(), [CollapseAlarm(min_information=0, grace_steps=9), probe()]),
    "dino with sgd": lambda: (*tiny.dino(optimizer="sgd"), []),
    "finetune": lambda: (*tiny.finetune(optimizer="adamw"), [KeepBest("roc_auc", 5)]),
    "early stop": lambda: (*tiny.finetune(None, lr=0.0), [KeepBest("roc_auc", 2)]),
    "dann": lambda: (*tiny.dann(), []),
}


def attempt(method, path, *extra, epochs=2, every=0, resume=False):
    """Everything that the run ends with."""
    module, data, callbacks = METHODS[method]()
    watchers = [*callbacks, *extra, Throughput(), Resumable(path, every)]
    trainer = tiny.trainer(
        epochs, watchers, plugins=[AtomicCheckpointIO()], enable_checkpointing=True
    )
    trainer.fit(module, datamodule=data, ckpt_path=path if resume else None, weights_only=True)
    optimiser = trainer.optimizers[0].state_dict()
    return {
        "step": trainer.global_step,
        "module": module.state_dict(),
        "optimiser": optimiser["state"],
        "schedules": [(x["lr"], x["weight_decay"]) for x in optimiser["param_groups"]],
        "callbacks": [callback.state_dict() for callback in callbacks],
    }


def at_step(step, act):
    def hook(trainer, module, batch, index):
        if trainer.global_step == step:
            act(module, batch)

    return LambdaCallback(on_train_batch_start=hook)


def kill(*_):
    raise Killed


@pytest.mark.parametrize(
    ("method", "epochs", "killed_at"),
    [
        ("pirl", 2, 3),
        ("dino", 2, 3),
        ("dino with sgd", 3, 5),
        ("finetune", 2, 3),
        ("early stop", 9, 5),
        ("dann", 2, 2),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, method, epochs, killed_at):
    unbroken = attempt(method, tmp_path / "other.ckpt", epochs=epochs, every=1e9)
    with pytest.raises(Killed):
        attempt(method, tmp_path / "last.ckpt", at_step(killed_at, kill), epochs=epochs)
    assert [path.name for path in tmp_path.iterdir()] == ["last.ckpt"]
    steps = tiny.noting("on_train_batch_start", lambda trainer, *_: trainer.global_step)
    resumed = attempt(method, tmp_path / "last.ckpt", steps, epochs=epochs, resume=True)
    assert steps.notes == list(range(killed_at // 2 * 2, unbroken["step"]))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


@pytest.mark.parametrize(("method", "view"), [("pirl", "transformed"), ("dino", "global")])
def test_a_nan_stops_the_run_and_leaves_the_last_good_checkpoint(tmp_path, method, view):
    poison = at_step(3, lambda _, batch: batch[view][0].fill_(torch.nan))
    with pytest.raises(FloatingPointError, match="finite"):
        attempt(method, tmp_path / "last.ckpt", poison, epochs=3)
    saved = torch.load(tmp_path / "last.ckpt", weights_only=True)
    assert saved["global_step"] == 2
    assert all(tensor.isfinite().all() for tensor in saved["state_dict"].values())


def test_a_nan_that_never_reaches_the_loss_stops_the_run_too(tmp_path):
    poison = at_step(1, lambda module, _: module.backbone.network.bn1.running_var.fill_(torch.nan))
    with pytest.raises(FloatingPointError, match="epoch 1"):
        attempt("dann", tmp_path / "last.ckpt", poison)
    assert not (tmp_path / "last.ckpt").exists()


def test_finite_half_precision_buffers_do_not_stop_the_run(tmp_path):
    centres = torch.ones(1024, 768, dtype=torch.float16)
    add = at_step(0, lambda module, _: module.register_buffer("centres", centres))
    assert attempt("dann", tmp_path / "last.ckpt", add, epochs=1)["step"] == 2


def test_an_interrupted_write_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no such folder"))
    path = tmp_path / "last.ckpt"
    AtomicCheckpointIO().save_checkpoint({"step": 1}, path)

    def half_written(checkpoint, stream):
        stream.write(b"PK")
        stream.flush()
        assert torch.load(path, weights_only=True) == {"step": 1}
        raise Killed

    monkeypatch.setattr(torch, "save", half_written)
    with pytest.raises(Killed):
        AtomicCheckpointIO().save_checkpoint({"step": 2}, path)
    assert list(tmp_path.iterdir()) == [path]
    assert torch.load(path, weights_only=True) == {"step": 1}
