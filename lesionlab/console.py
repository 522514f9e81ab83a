"""What a run prints. Names from users' files are never read as markup."""

import time
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Self, TypeVar

from rich import box
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

T = TypeVar("T")
QUIET_SECONDS = 2  # work that ends sooner shows no progress
LOG_SECONDS = 30  # between lines of progress where there is no terminal to redraw


def console(*, stderr: bool = False) -> Console:
    plain = Console(stderr=stderr)
    width = None if plain.is_terminal else 160
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def say(text: str, style: str | None = None) -> None:
    console().print(text, style=style, soft_wrap=True)


def complain(text: str) -> None:
    console(stderr=True).print(f"Error: {text}", style="red", soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console().print(table)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Progress:
    """How far some work is and the time left: a bar on a terminal, and a line at times in a log."""

    def __init__(self, doing: str, total: int, done: int = 0) -> None:
        self.doing, self.total, self.first, self.detail = doing, total, done, ""
        self.started = time.monotonic()
        self.due = self.started + QUIET_SECONDS
        self.live = Live(console=console(), auto_refresh=False, transient=True)

    def update(self, done: int) -> None:
        now = time.monotonic()
        if now < self.due or done <= self.first:
            return
        left = (now - self.started) * (self.total - done) / (done - self.first)
        text = f"{done / self.total:4.0%}, {duration(left)} left{self.detail}"
        if self.live.console.is_terminal:
            line = Table.grid(padding=(0, 1))
            line.add_row(f"  {self.doing}", ProgressBar(self.total, done, width=20), text)
            self.live.start()
            self.live.update(line, refresh=True)
            self.due = now + 0.25
        else:
            say(f"  {self.doing}: {text}")
            self.due = now + LOG_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.live.stop()


def track(items: Iterable[T], total: int, doing: str) -> Iterable[T]:
    with Progress(doing, total) as progress:
        for done, item in enumerate(items, 1):
            yield item
            progress.update(done)
