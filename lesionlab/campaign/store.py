"""What a campaign keeps: its split, its queries, and every answer ever given."""

import json
import random
import secrets
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from datamodules.errors import UserError
from lesionlab.campaign import identity
from lesionlab.campaign.database import Database

ANSWERS = ("melanoma", "benign", "other", "unsure", "unusable")
LABELS = {"melanoma": 1.0, "benign": 0.0}
LONGEST_NAME = 100


@dataclass(frozen=True)
class Query:
    """One lesion put to a person, with the latest answer."""

    query: str  # random, so a sheet from another campaign matches nothing here
    round: int
    position: int  # within the round, from 1
    id: str
    digest: str
    asked: str
    answer: str  # one of ANSWERS, or "" while it is open
    serial: int  # of the latest entry in its history, or 0
    who: str
    time: str


@dataclass(frozen=True)
class ImageFile:
    id: str
    digest: str
    path: Path


@dataclass(frozen=True)
class Answer:
    query: str
    answer: str  # "" withdraws the one before
    replaces: int  # the query's `serial` as the person last saw it
    who: str


class Overtaken(UserError):
    """Answers that were given without knowing of a later one. Nothing was recorded."""

    def __init__(self, queries: list[Query]) -> None:
        super().__init__("Another answer was saved for this lesion in the meantime.")
        self.queries = queries


class Campaign:
    """`rows` is a domain's manifest with `digest`, `group`, and a `split` of "pool" or "test"."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder = folder.absolute()
        self._transaction = Database(self.folder, create=create).transaction

    def enrol(self, rows: pd.DataFrame) -> pd.Series:
        """Take in today's table and return each row's split, which never changes once stored."""
        table = identity.comparable(rows)
        with self._transaction(write=True) as db:
            stored, picture, query = _recognise(db, table)
            if len(stored) and picture.isna().all():
                raise UserError(
                    f"The campaign in {self.folder} is about other images: none of these "
                    f"{len(rows)} is among them. Check the data and the target, or give "
                    "campaign= a new folder."
                )
            split = identity.splits(stored, table, picture)
            if identity.renumbered(stored, table, picture):
                db.execute("UPDATE images SET lesion = ''")
            (seen,) = db.execute("SELECT coalesce(max(seen), 0) + 1 FROM images").fetchone()
            table = table.assign(
                picture=picture.fillna(table["digest"]), split=split, query=query, seen=seen
            )
            db.executemany(
                "REPLACE INTO images VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                table[stored.columns].itertuples(index=False),
            )
        return split.astype(str).set_axis(rows.index).rename("split")

    def rounds(self) -> int:
        with self._transaction() as db:
            return _rounds(db)

    def ask(self, round: int, queries: pd.DataFrame) -> None:
        """Write a round (the first is 1) in a random order, unless another job already has.

        `queries` holds enrolled rows. Those of a lesion that was asked before are dropped.
        """
        images = identity.comparable(queries)[["id", "digest"]].to_numpy().tolist()
        # Not from a seed: the order must say nothing of the model's ranking or of the split.
        random.SystemRandom().shuffle(images)
        with self._transaction(write=True) as db:
            if round <= _rounds(db):
                return
            if round != _rounds(db) + 1:
                raise ValueError(f"Round {round} cannot follow round {_rounds(db)}.")
            position = 0
            for image in images:
                row = db.execute("SELECT * FROM images WHERE (id, digest) = (?, ?)", image)
                if (found := row.fetchone()) is None:
                    raise ValueError(f"{image[0]} was not enrolled.")
                if found["query"]:
                    continue
                position += 1
                query = f"q{secrets.token_hex(5)}"
                db.execute(
                    "INSERT INTO queries VALUES (?, ?, ?, ?, ?, ?)",
                    (query, round, position, *image, _now()),
                )
                db.execute(
                    "UPDATE images SET query = :query WHERE query = '' AND seen = :seen AND lesion "
                    "IN (SELECT lesion FROM images WHERE seen = :seen AND digest = :digest)",
                    {**found, "query": query},
                )
            if not position:
                raise UserError(f"Round {round} has no lesion left to ask about. Add new images.")

    def waiting(self, round: int) -> int:
        return sum(query.round == round and not query.answer for query in self.queries())

    def answers(self, rows: pd.DataFrame) -> pd.DataFrame:
        """For each row, the `round` in which its lesion was asked and the `label`, or NaN."""
        with self._transaction() as db:
            _, _, query = _recognise(db, identity.comparable(rows))
            standing = _queries(db)
        columns = {
            "round": query.map({one.query: one.round for one in standing}),
            "label": query.map({one.query: LABELS.get(one.answer) for one in standing}),
        }
        return pd.DataFrame(columns).astype(float).set_axis(rows.index)

    def absent(self, rows: pd.DataFrame) -> list[str]:
        """The images that were given a label, and whose lesions are not among `rows`."""
        with self._transaction() as db:
            present = set(_recognise(db, identity.comparable(rows))[2])
            return [x.id for x in _queries(db) if x.answer in LABELS and x.query not in present]

    def remember_command(self, argv: list[str], cwd: Path) -> None:
        """Keep what the page runs to start the next round."""
        with self._transaction(write=True) as db:
            db.execute(
                "REPLACE INTO command VALUES (1, ?, ?)", (json.dumps(argv), str(cwd.absolute()))
            )

    def command(self) -> tuple[list[str], Path] | None:
        with self._transaction() as db:
            row = db.execute("SELECT argv, cwd FROM command").fetchone()
        return (json.loads(row["argv"]), Path(row["cwd"])) if row else None

    def queries(self) -> list[Query]:
        """All of them, in the order in which they are shown."""
        with self._transaction() as db:
            return _queries(db)

    def images(self, query: str) -> list[ImageFile]:
        """The distinct images of a query's lesion, the one asked about first."""
        with self._transaction() as db:
            rows = db.execute(
                "SELECT i.id, i.digest, i.path, i.seen FROM queries AS q JOIN images AS i "
                "ON i.query = q.query OR i.digest = q.digest WHERE q.query = ? "
                "ORDER BY i.seen DESC, i.digest != q.digest, i.id != q.id, i.id",
                (query,),
            ).fetchall()
        distinct: dict[str, ImageFile] = {}
        for id, digest, path, seen in rows:
            if seen == rows[0]["seen"]:
                distinct.setdefault(digest, ImageFile(id, digest, Path(path)))
        return list(distinct.values())

    def record(self, answers: Sequence[Answer], via: str) -> int:
        """Append all of `answers` or none, and count the new ones. A repeat changes nothing."""
        with self._transaction(write=True) as db:
            standing = {query.query: query for query in _queries(db)}
            overtaken = []
            for given in answers:
                if given.query not in standing or given.answer not in ("", *ANSWERS):
                    raise UserError("This campaign has no such query or answer.")
                if not 0 < len(given.who.strip()) <= LONGEST_NAME:
                    raise UserError(f"Say who is labelling, in 1 to {LONGEST_NAME} characters.")
                latest = standing[given.query]
                entry = (given.query, given.answer, given.replaces)
                repeat = "SELECT 1 FROM answers WHERE (query, answer, replaces) = (?, ?, ?)"
                if given.answer == latest.answer or db.execute(repeat, entry).fetchone():
                    continue
                if given.replaces != latest.serial:
                    overtaken.append(latest)
                    continue
                db.execute(
                    "INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                    (*entry, given.who.strip(), _now(), via),
                )
            if overtaken:
                raise Overtaken(overtaken)
            return db.total_changes

    def history(self) -> pd.DataFrame:
        """Every answer, withdrawal and correction, oldest first."""
        with self._transaction() as db:
            return pd.read_sql(
                "SELECT a.*, q.round, a.serial = q.serial AS latest "
                "FROM answers AS a JOIN standing AS q USING (query) ORDER BY a.serial",
                db,
            )


def _recognise(
    db: sqlite3.Connection, rows: pd.DataFrame
) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """The stored images, and for each of `rows` its picture and its query."""
    stored = pd.read_sql("SELECT * FROM images ORDER BY seen", db)
    queries = pd.read_sql("SELECT query, digest FROM queries ORDER BY round, position", db)
    picture = identity.pictures(stored, rows)
    return stored, picture, identity.covering(stored, queries, rows, picture)


def _queries(db: sqlite3.Connection) -> list[Query]:
    return [Query(**row) for row in db.execute("SELECT * FROM standing ORDER BY round, position")]


def _rounds(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(round), 0) FROM queries").fetchone()[0])


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
