"""What each series is compared with, and which of their runs make a pair."""

from collections.abc import Sequence

from lesionlab.report.series import Run, Series


def baseline_of(series: Series, cell: Sequence[Series], chosen: str | None) -> Series | None:
    """The most similar series of the `chosen` experiment or method, or of the default one."""
    if chosen is None:
        candidates = [other for other in cell if _is_default(other, series)]
    else:
        candidates = [other for other in cell if _is_chosen(other, series, chosen)]
    # On a tie, the later stage.
    nearest = min(candidates[::-1], key=lambda other: _distance(other, series), default=None)
    return None if nearest is None or nearest.files == series.files else nearest


def pairs(ours: Sequence[Run], theirs: Sequence[Run]) -> list[tuple[Run, Run]]:
    """Runs with one `seed` and `split_seed`, and with one `pretext_seed` if there is a choice."""
    exact = {seeds: run for run in theirs for seeds in run.seeds}
    loose = {seeds[:2]: run for seeds, run in exact.items()}
    found = [
        (run, exact.get(seeds, loose[seeds[:2]]))
        for run in ours
        for seeds in run.seeds
        if seeds[:2] in loose
    ]
    return list(dict.fromkeys(found))


def _is_default(other: Series, series: Series) -> bool:
    stage, experiment = series.evaluation.stage, other.result.experiment
    if series.evaluation.round is not None:
        is_random = other.result.sampler == "random" != series.result.sampler
        return is_random and _same_point_on_curve(other, series)
    if other.evaluation.round is not None:
        return False
    if stage == "dann":
        return other.evaluation.stage != stage and not set(other.jobs).isdisjoint(series.jobs)
    if stage == "classifier":
        return experiment == "sl_probe"
    return experiment == "tf" and kind(other) == kind(series)


def _is_chosen(other: Series, series: Series, chosen: str) -> bool:
    is_named = chosen in (other.result.experiment, other.method)
    return is_named and (other.evaluation.round is None or _same_point_on_curve(other, series))


def kind(series: Series) -> tuple[str, str | None, bool]:
    """How the labels were used. Series of one kind differ in what came before."""
    return series.evaluation.stage, series.result.probe, series.result.augment


def _same_point_on_curve(other: Series, series: Series) -> bool:
    both_rounds = None not in (other.evaluation.round, series.evaluation.round)
    return both_rounds and other.target_labels == series.target_labels


def _distance(other: Series, series: Series) -> tuple[int, ...]:
    return (
        other is not series,
        *(ours != theirs for ours, theirs in zip(kind(series), kind(other), strict=True)),
        other.result.backbone != series.result.backbone,
        not pairs(series.runs, other.runs),
        other.result.experiment != "dino_random",
        len(other.jobs[0].config.items() ^ series.jobs[0].config.items()),
    )
