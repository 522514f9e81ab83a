"""Name each series, so that two recipes of one experiment are told apart by what differs."""

import re
from collections import defaultdict
from collections.abc import Sequence

from lesionlab.report.series import Cell, Series

# Shown whenever they vary within an experiment. Other keys are shown only if a name needs them.
_HEADLINE = ("backbone", "pretext", "augment")
# These never explain why two recipes differ.
_INCIDENTAL = re.compile(r"(logger|runs_dir|hydra)\b.*|.*(seed|workers|devices|label_fraction)")
_LONGEST_VALUE = 28

Facts = dict[str, str]


def name_methods(series: Sequence[Series]) -> None:
    """Set `method`. It is the same across label fractions, domains and rounds where it can be."""
    families = defaultdict(list)
    for one in series:
        families[one.cell.study, _plain_name(one)].append(one)
    for (_, name), family in families.items():
        _name_family(name, family)


def _name_family(name: str, family: list[Series]) -> None:
    # All the rounds of a recipe get one name, so one of them stands for the rest.
    facts: dict[Cell, dict[str, Facts]] = defaultdict(dict)
    for one in family:
        if one.evaluation.recipe not in facts[one.cell]:
            facts[one.cell][one.evaluation.recipe] = _facts(one)
    everyone = [known for rivals in facts.values() for known in rivals.values()]
    keys = [key for key in _HEADLINE if len({known[key] for known in everyone if key in known}) > 1]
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
    agreed = set.intersection(
        *(
            {
                *(job.config | {key: str(getattr(job.result, key)) for key in _HEADLINE}).items(),
            }
            for job in series.jobs
        )
    )
    stages = [evaluation.stage for evaluation in series.result.evaluations]
    later = set(stages[stages.index(series.evaluation.stage) :]) - {series.evaluation.stage}
    facts = {
        key: value
        for key, value in agreed
        if key.partition(".")[0] not in later and not _INCIDENTAL.fullmatch(key)
    }
    # A model that is scored on its own target needs no word about it.
    targets = {job.result.target for job in series.jobs} - {series.cell.domain}
    return facts | {"target": str(targets.pop() if len(targets) == 1 else None)}


def _word(key: str, value: str) -> str:
    if value == "None" or (key, value) == ("augment", "False"):
        return ""
    if value == "True":
        return key
    return f"{key}={value if len(value) <= _LONGEST_VALUE else '…' + value[-_LONGEST_VALUE:]}"
