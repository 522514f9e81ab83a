"""What values a setting may have."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any

from datamodules.errors import UserError, nearest
from lesionlab.config.source_code import parameters


@dataclass(frozen=True)
class Rule:
    wanted: str
    holds: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.wanted} or {other.wanted}", lambda x: self.holds(x) or other.holds(x))


def one_of(*values: object) -> Rule:
    return Rule(f"one of {', '.join(map(str, values))}", lambda x: x in values)


def whole(least: int) -> Rule:
    return Rule(f"a whole number from {least}", lambda x: type(x) is int and x >= least)


def list_of(rule: Rule) -> Rule:
    return Rule(
        f"a list like [a,b], each {rule.wanted}",
        lambda x: isinstance(x, list) and all(map(rule.holds, x)),
    )


ANY = Rule("anything", lambda x: True)
NULL = Rule("null", lambda x: x is None)
FLAG = Rule("true or false", lambda x: isinstance(x, bool))
NAME = Rule("a name", lambda x: type(x) in (str, int) and x != "")
NUMBER = Rule("a number from 0", lambda x: type(x) in (int, float) and isfinite(x) and x >= 0)
SHARE = Rule("a number from 0 to below 1", lambda x: NUMBER.holds(x) and x < 1)
FRACTION = Rule("a number above 0 and at most 1", lambda x: NUMBER.holds(x) and 0 < x <= 1)
SEED = Rule("a whole number from 0 to 2^64 - 1", lambda x: whole(0).holds(x) and x < 2**64)
_ANNOTATED = {
    "float": NUMBER,
    "Annotated[float, 'above 0']": Rule("a number above 0", lambda x: NUMBER.holds(x) and x > 0),
    "int": whole(0),
    "Annotated[int, 'above 0']": whole(1),
    "bool": FLAG,
    "Sequence[float]": list_of(NUMBER),
}


def check(settings: Mapping[str, Any], rules: Mapping[str, Rule], prefix: str = "") -> None:
    """Every ruled setting is there and keeps its rule."""
    for key, rule in rules.items():
        if key not in settings:
            raise UserError(f"{prefix}{key} is not set. It must be {rule.wanted}.")
        if not rule.holds(settings[key]):
            value = "null" if settings[key] is None else settings[key]
            raise UserError(f"{prefix}{key}={value} is not allowed. It must be {rule.wanted}.")


def refuse_unknown(settings: Mapping[str, Any], known: set[str], prefix: str = "") -> None:
    for key in settings.keys() - known:
        offer = nearest(f"{prefix}{key}", [prefix + name for name in known])
        raise UserError(f"There is no setting '{prefix}{key}'. {offer}")


def check_target(
    settings: Mapping[str, Any], prefix: str, own: set[str], offered: set[str]
) -> None:
    """Settings fit the arguments of their `_target_`.

    `own` settings are read by the application, and `offered` arguments come from it.
    """
    check(settings, {"_target_": NAME}, prefix)
    taken = parameters(settings["_target_"])
    if taken is None:
        return
    taken = {name: x for name, x in taken.items() if name not in offered}
    refuse_unknown(settings, {"_target_", *own, *taken}, prefix)
    rules = {
        name: _rule(x.annotation) for name, x in taken.items() if x.required or name in settings
    }
    check(settings, rules, prefix)


def _rule(annotation: ast.expr | None) -> Rule:
    if isinstance(annotation, ast.Subscript) and ast.unparse(annotation.value) == "Literal":
        values = ast.literal_eval(annotation.slice)
        return one_of(*values if isinstance(values, tuple) else (values,))
    return _ANNOTATED.get(ast.unparse(annotation), ANY) if annotation else ANY
