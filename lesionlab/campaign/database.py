"""A campaign's SQLite file: its format, and transactions that are on disk when they end."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path

from datamodules.errors import UserError

FORMAT = 1
FILE = "campaign.sqlite"
_LOCK_SECONDS = 30


class Database:
    """Holds no connection, so threads and forked processes can share it."""

    def __init__(self, folder: Path, *, create: bool) -> None:
        self.path = folder / FILE
        missing = UserError(
            f"There is no campaign in {folder}. Start one by running an experiment with "
            f"oracle=human campaign={folder}."
        )
        if create:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UserError(f"Cannot keep a campaign in {folder}: {error.strerror}.") from error
        elif not self.path.is_file():
            raise missing
        with self.transaction(write=create) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise UserError(
                    f"{self.path} was written by a newer lesionlab (format {version}; this one "
                    f"reads {FORMAT}). Upgrade lesionlab to go on with the campaign."
                )
            if version == 0:
                if not create:
                    raise missing
                _lay_out(db)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, _LOCK_SECONDS, isolation_level=None)) as db, db:
                db.row_factory = sqlite3.Row
                # The journal is SQLite's default rollback one, since WAL is unsafe on NFS. EXTRA is
                # FULL plus a sync of the journal's removal, without which a power cut can undo the
                # last commit. macOS reaches the disk itself only with fullfsync.
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("PRAGMA fullfsync = ON")
                db.execute("PRAGMA foreign_keys = ON")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"Cannot use {self.path}: {error}. Check that its folder is writable and the disk "
                "has room. If the file is damaged, restore it from a backup."
            ) from error


def _lay_out(db: sqlite3.Connection) -> None:
    # One statement at a time: executescript would commit, and give up the lock, before it starts.
    statement = ""
    for line in files(__package__).joinpath("schema.sql").read_text("utf-8").splitlines(True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""
    db.execute(f"PRAGMA user_version = {FORMAT}")
