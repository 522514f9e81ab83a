"""Who answers the queries. A person's answers come from a `Campaign`."""

from typing import Protocol

import pandas as pd


class Oracle(Protocol):
    def rounds(self) -> int:
        """How many rounds have been asked."""

    def ask(self, round: int, queries: pd.DataFrame) -> None:
        """Ask about the lesion of each of these rows."""

    def waiting(self, round: int) -> int:
        """How many of a round's queries have no answer yet."""

    def answers(self, rows: pd.DataFrame) -> pd.DataFrame:
        """For each row, the `round` in which its lesion was asked and the `label`, or NaN."""


class SimulatedOracle:
    """Answers at once, with the labels that the data set has."""

    def __init__(self) -> None:
        self.asked: dict[str, int] = {}

    def rounds(self) -> int:
        return max(self.asked.values(), default=0)

    def ask(self, round: int, queries: pd.DataFrame) -> None:
        self.asked |= dict.fromkeys(queries["lesion"], round)

    def waiting(self, round: int) -> int:
        return 0

    def answers(self, rows: pd.DataFrame) -> pd.DataFrame:
        round = rows["lesion"].map(self.asked).astype(float)
        return pd.DataFrame({"round": round, "label": rows["label"].where(round.notna())})
