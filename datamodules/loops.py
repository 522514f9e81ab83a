"""Long loops over files: on every core, and with their progress shown."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
# Wraps a long loop to show its progress: (items, how many, what is being done) -> items.
Track = Callable[[Iterable[Any], int, str], Iterable[Any]]


def untracked(items: Iterable[T], total: int, doing: str) -> Iterable[T]:
    return items


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` on a thread for each core, never far ahead of its reader, so memory stays bounded."""
    threads = cores()
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 16 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
