"""Queries out and answers back, as spreadsheets."""

import filecmp
import getpass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from datamodules.errors import UserError
from datamodules.sources.sheet import read_sheet
from datamodules.spreadsheet import as_typed, write_csv
from lesionlab.campaign.store import ANSWERS, LONGEST_NAME, Answer, Campaign, Overtaken

_SPELLINGS = {answer: answer for answer in ANSWERS} | {
    **dict.fromkeys(["mel", "m", "1", "1.0"], "melanoma"),
    **dict.fromkeys(["b", "0", "0.0"], "benign"),
    **dict.fromkeys(["another diagnosis", "o"], "other"),
    **dict.fromkeys(["unusable image", "x"], "unusable"),
    "u": "unsure",
}
_MOST_PROBLEMS = 20


def export_queries(folder: Path, out: Path | None = None) -> Path:
    """Write the open queries as a sheet to fill in. A file that differs is never written over."""
    campaign = Campaign(folder)
    rows = []
    for query in campaign.queries():
        if not query.answer:
            image, *others = campaign.images(query.query)
            rows.append(
                {
                    "query": query.query,
                    "round": query.round,
                    "image": image.id,
                    "answer": "",
                    "who": "",
                    "replaces": str(query.serial or ""),
                    "path": str(image.path),
                    "other_images": " | ".join(str(other.path) for other in others),
                }
            )
    if not rows:
        raise UserError(f"The campaign in {folder} has no open queries. Start its next round.")
    table = pd.DataFrame(rows)
    if out:
        return _write(table, out)
    names = (f"round-{campaign.rounds()}{f'-{n}' if n > 1 else ''}.csv" for n in count(1))
    return _write(table, next(folder / name for name in names if _is_free(folder / name, table)))


def export_answers(folder: Path, out: Path) -> Path:
    """Write every answer ever given, oldest first. `latest` is 1 for those that stand."""
    campaign = Campaign(folder)
    history = campaign.history()
    ids = {query: [one.id for one in campaign.images(query)] for query in set(history["query"])}
    table = history.assign(
        image=[ids[query][0] for query in history["query"]],
        other_images=[" | ".join(ids[query][1:]) for query in history["query"]],
    )
    columns = ["serial", "query", "round", "image", "answer", "latest", "who", "time", "via"]
    return _write(table[[*columns, "replaces", "other_images"]], out)


def import_answers(folder: Path, file: Path, name: str | None = None) -> int:
    """Record all of a sheet's answers or none, and count the new ones."""
    campaign = Campaign(folder)
    sheet = read_sheet(file, ["query"])
    if "answer" not in sheet:
        raise UserError(f"{file} has no 'answer' column. Fill in a sheet of exported queries.")
    known = {query.query for query in campaign.queries()}
    given: dict[str, tuple[int, Answer]] = {}
    problems = []
    for number, row in sheet[sheet["answer"] != ""].iterrows():
        try:
            answer = _read_row(row, known, name)
        except UserError as problem:
            problems.append(f"row {number}: {problem}")
            continue
        first, earlier = given.setdefault(answer.query, (number, answer))
        if earlier.answer != answer.answer:
            problems.append(f"row {number}: row {first} answers this query differently. Keep one.")
    if problems:
        raise _refusal(file, problems)
    try:
        return campaign.record([answer for _, answer in given.values()], via=file.name)
    except Overtaken as error:
        problems = [
            f"row {given[query.query][0]}: {query.who} "
            f"{f'answered {query.answer}' if query.answer else 'withdrew the answer'} at "
            f"{query.time}. To keep that, clear this row's answer. To change it, put "
            f"{query.serial} in the 'replaces' column."
            for query in error.queries
        ]
        raise _refusal(file, problems) from error


def _read_row(row: pd.Series, known: set[str], name: str | None) -> Answer:
    query = row["query"].lower()
    if query not in known:
        raise UserError(f"{row['query']!r} is not a query of this campaign. Check the folder.")
    answer = _SPELLINGS.get(" ".join(row["answer"].lower().split()))
    if answer is None:
        raise UserError(f"{row['answer']!r} is not an answer. Use {', '.join(ANSWERS)}.")
    # Tools that read a column with blanks as numbers write 7 back as 7.0.
    replaces = row.get("replaces", "").removesuffix(".0") or "0"
    if not replaces.isdecimal() or len(replaces) > 12:
        raise UserError(f"'replaces' must be blank or an answer's number, not {replaces!r}.")
    who = as_typed(row.get("who", "")) or name or getpass.getuser()
    if len(who) > LONGEST_NAME:
        raise UserError(f"shorten the name to {LONGEST_NAME} characters.")
    return Answer(query, answer, int(replaces), who)


def _refusal(file: Path, problems: list[str]) -> UserError:
    more = [f"and {len(problems) - _MOST_PROBLEMS} more"] if problems[_MOST_PROBLEMS:] else []
    lines = [f"Nothing was imported from {file}:", *problems[:_MOST_PROBLEMS], *more]
    return UserError("\n  ".join(lines))


def _is_free(path: Path, table: pd.DataFrame) -> bool:
    """Whether writing `table` at `path` would lose nothing."""
    if not path.exists():
        return True
    with TemporaryDirectory() as scratch:
        write_csv(table, Path(scratch, "table.csv"))
        return filecmp.cmp(Path(scratch, "table.csv"), path, shallow=False)


def _write(table: pd.DataFrame, path: Path) -> Path:
    if not _is_free(path, table):
        raise UserError(f"{path} exists and may hold answers. Choose another name.")
    try:
        if not path.exists():
            write_csv(table, path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
    return path
