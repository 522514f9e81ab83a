"""Name each series, so that two recipes of one experiment are told apart by what differs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import mode

from lesionlab.report.series import Cell, Series

# Other keys are shown only if two recipes would get one name without them.
_HEADLINE = ("backbone", "pretext", "augment")
# These never explain why two recipes differ.
_INCIDENTAL = re.compile(r"(logger|runs_dir|hydra)\b.*|.*(seed|workers|devices|label_fraction)")
_LONGEST_VALUE = 36

Facts = dict[str, str]


def name_methods(series: Sequence[Series]) -> None:
    """Set `method`. It is the same across label fractions, domains and rounds where it can be."""
    studies = defaultdict(list)
    for one in series:
        studies[one.cell.study].append(one)
    for study in studies.values():
        usual_backbone = mode(one.result.backbone for one in study)
        families = defaultdict(list)
        for one in study:
            families[_plain_name(one)].append(one)
        # Methods that stand side by side must not differ in these without saying so.
        augment_varies = len({one.result.augment for one in study}) > 1
        for name, family in families.items():
            shown = {
                "backbone": any(one.result.backbone != usual_backbone for one in family),
                "pretext": len({one.result.pretext for one in family}) > 1,
                "augment": augment_varies,
            }
            _name_family(name, family, [key for key in _HEADLINE if shown[key]])


def _name_family(name: str, family: list[Series], keys: list[str]) -> None:
    # All the rounds of a recipe get one name, so one of them stands for the rest.
    facts: dict[Cell, dict[str, Facts]] = defaultdict(dict)
    for one in family:
        if one.evaluation.recipe not in facts[one.cell]:
            facts[one.cell][one.evaluation.recipe] = _facts(one)
    typed = sorted({key for one in family for job in one.jobs for key in job.typed})
    for rivals in facts.values():
        _add_telling_keys(keys, list(rivals.values()), typed)

    names = {}
    for cell, rivals in facts.items():
        alike = defaultdict(list)
        for recipe, known in rivals.items():
            words = [_word(key, known.get(key, "None")) for key in keys]
            alike[tuple(filter(None, words))].append(recipe)
        for shown, recipes in alike.items():
            for recipe in recipes:
                details = [*shown, f"recipe {recipe[:8]}"] if len(recipes) > 1 else shown
                names[cell, recipe] = f"{name} ({', '.join(details)})" if details else name
    for one in family:
        one.method = names[one.cell, one.evaluation.recipe]


def _add_telling_keys(keys: list[str], rivals: list[Facts], typed: list[str]) -> None:
    """Add keys for as long as they tell more rivals apart, first those that the user typed."""

    def kinds(chosen: list[str]) -> int:
        return len({tuple(known.get(key) for key in chosen) for known in rivals})

    told_apart = kinds(keys)
    everywhere = set.intersection(*(set(known) for known in rivals))
    for key in ["target", *typed, *sorted(everywhere, key=lambda key: (key.count("."), key))]:
        if told_apart == len(rivals):
            return
        if (more := kinds([*keys, key])) > told_apart:
            keys.append(key)
            told_apart = more


def _plain_name(series: Series) -> str:
    result, stage = series.result, series.evaluation.stage
    if series.evaluation.round is not None:
        stage = f"{result.sampler} queries"
    elif stage == "probe" and result.probe:
        stage = f"{result.probe} probe"
    return result.experiment if stage == "finetune" else f"{result.experiment} / {stage}"


def _facts(series: Series) -> Facts:
    """The settings on which all of the series' jobs agree, less those of later stages."""
    settings = (
        job.config | {key: str(getattr(job.result, key)) for key in _HEADLINE}
        for job in series.jobs
    )
    agreed = set.intersection(*(set(own.items()) for own in settings))
    stages = [evaluation.stage for evaluation in series.result.evaluations]
    later = set(stages[stages.index(series.evaluation.stage) :]) - {series.evaluation.stage}
    facts = {
        key: value
        for key, value in agreed
        if key.partition(".")[0] not in later and not _INCIDENTAL.fullmatch(key)
    }
    if facts.get(f"{series.evaluation.stage}.kind") == "probe":  # only a later stage can augment
        facts["augment"] = "False"
    # A model that is scored on its own target needs no word about it.
    targets = {job.result.target for job in series.jobs} - {series.cell.domain}
    return facts | {"target": str(targets.pop() if len(targets) == 1 else None)}


def _word(key: str, value: str) -> str:
    if value == "None" or (key, value) == ("augment", "False"):
        return ""
    if value == "True":
        return key
    return f"{key}={value if len(value) <= _LONGEST_VALUE else '…' + value[-_LONGEST_VALUE:]}"
