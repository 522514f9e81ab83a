"""The training stages against their peers and ceiling, and the feature cache against none."""

import json
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from statistics import median

from benchmarks import ours, peer, peer_plain, photographs
from benchmarks.bench import CORES, Bench
from benchmarks.ledger import Figure, Row, at_least
from lesionlab.config.compose import settings_for
from lesionlab.model_files import RECORD

CPU_BATCH = 16
PLAIN_PEERS = {
    "jigsaw": peer_plain.Jigsaw,
    "rotation": peer_plain.Rotation,
    "finetune": peer_plain.Finetune,
    "dann": peer_plain.DANN,
}


class Contest:
    """One stage on one backbone. Speeds are in images/s, however many views an image has."""

    def __init__(self, bench: Bench, backbone: str, case: str, *, large: bool) -> None:
        self.bench, on_gpu = bench, bench.device == "cuda"
        given = photographs.originals(bench) if large else photographs.small(bench)
        count = bench.sized(2048 if on_gpu else 8 * CPU_BATCH, 32)
        folder = bench.scratch / ("large" if large else "small")
        table = photographs.table(given, folder, count, count // 4)
        batch = None if on_gpu else CPU_BATCH
        name, overrides = ours.stage_job(bench, table, backbone, case, batch)
        settings = settings_for(overrides)
        stage = settings.stages[name]
        batch = stage["batch_size"] * (2 if case == "dann" else 1)
        files = sorted(folder.glob("*.jpg"))[:count]
        size = settings["image_size"]
        self.task = peer.Task(stage, settings["backbone"]["name"], size, batch, files)
        self.method = PLAIN_PEERS.get(case) or _lightly()
        self.timing = ours.timed(bench, name, overrides, ceiling=not large)
        self.ours = batch / self.timing.step

    def peer(self, *, tuned: bool, workers: int) -> float:
        assert self.method is not None
        given = (self.method, self.task, self.bench.device, self.bench.pace)
        return self.bench.apart(peer.images_per_second, *given, tuned=tuned, workers=workers)

    def tuned(self) -> tuple[float, int]:
        """The tuned peer's best speed, and the worker count that gave it."""
        counts = (CORES // 2, CORES) if self.bench.device == "cuda" else (0, CORES)
        return max((self.peer(tuned=True, workers=count), count) for count in counts)


def stages(bench: Bench) -> Iterator[Row]:
    """Training stages, in images/s.

    The ceiling is the module's forward pass, loss, backward pass and optimiser on a ready batch.
    `of ceiling` is the median over pairs of laps, whose range is beside it. `capped` means that
    the target would take more than the ceiling, whose share is then the target.
    """
    on_gpu = bench.device == "cuda"
    for backbone in bench.backbones:
        for case in bench.stages:
            contest = Contest(bench, backbone, case, large=False)
            timing, speed = contest.timing, contest.ours
            shares = [bare / lap for bare, lap in zip(timing.bare, timing.laps, strict=True)]
            share, ceiling = median(shares), contest.task.batch / median(timing.bare)
            least = 0.75 if backbone == "resnet18" and not on_gpu else 0.9
            row: Row = {
                "case": f"{case}, {backbone}",
                "batch": contest.task.batch,
                "ours": speed,
                "ceiling": ceiling,
                "of ceiling": at_least(share, least),
                "pairs": f"{len(shares)}: {min(shares):.2f} to {max(shares):.2f}",
            }
            if contest.method:
                usual, (tuned, workers) = contest.peer(tuned=False, workers=CORES), contest.tuned()
                lead = 2 if on_gpu else 1.5 if case == "dino_head" else 1
                row |= {
                    "usual": usual,
                    "tuned": tuned,
                    "workers": workers,
                    "x usual": speed / usual if on_gpu else _against(speed, usual, 3, ceiling),
                    "x tuned": _against(speed, tuned, lead, ceiling),
                }
            yield row


def originals(bench: Bench) -> Iterator[Row]:
    """Training from multi-megapixel originals after the first epoch, in images/s.

    Ours reads its cache. The tuned peer decodes each original again.
    """
    for case in bench.stages:
        contest = Contest(bench, "resnet18", case, large=True)
        row: Row = {"case": f"{case}, resnet18", "ours": contest.ours}
        if contest.method:
            tuned, workers = contest.tuned()
            ratio = at_least(contest.ours / tuned, 2)
            row |= {"tuned": tuned, "workers": workers, "x tuned": ratio}
        yield row


def rounds(bench: Bench) -> Iterator[Row]:
    """DANN and its rounds on a frozen backbone, in seconds.

    The cached time is measured whole, with the extraction of features and the queries. The
    uncached time is an estimate: a few DANN steps, scaled by the step count, with no queries.
    """
    train, pool = bench.sized((700, 300), (32, 32))
    table = photographs.table(photographs.small(bench), bench.scratch / "adapting", train, pool)
    frozen = ["+experiment=dino_aada", "pretext=none", "target=target", "dann.trainable=none"]
    frozen += ["data.hide_labels=true", f"aada.rounds={bench.sized(10, 2)}"]
    result = bench.apart(ours.finish, bench.job(table, "resnet50", "cached", *frozen))
    records = [json.loads(x.read_bytes()) for x in result.parents[1].glob(f"stages/*/{RECORD}")]
    cached = sum(x["seconds"] for x in records if x["name"] not in ("backbone", "classifier"))
    trained = [x["settings"] for x in records if x["name"] in ("dann", "aada")]
    steps = sum(x["epochs"] * x["epoch_steps"] for x in trained)
    # A stage that augments cannot use the cache. With no views, it sees the same plain images.
    plain = ["dann.augment=true", "dann.views=null", "dann.epochs=1000"]
    overrides = bench.job(table, "resnet50", "cached", *frozen, *plain)
    uncached = steps * ours.timed(bench, "dann", overrides, ceiling=False).step
    yield {
        "case": f"resnet50, {train + pool} images, {len(trained) - 1} rounds",
        "steps": steps,
        "cached": cached,
        "uncached (scaled)": uncached,
        "ratio": at_least(uncached / cached, 20),
    }


def _against(speed: float, other: float, lead: float, ceiling: float) -> Figure:
    figure = at_least(speed / other, lead)
    capped = figure["verdict"] != "met" and lead * other > ceiling
    return figure | {"verdict": "capped"} if capped else figure


def _lightly() -> type[peer.Peer] | None:
    return import_module("benchmarks.peer_dino").DINO if find_spec("lightly") else None
