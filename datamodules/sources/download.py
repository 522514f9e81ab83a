"""Downloads of the public sets. A set's folder appears whole or not at all.

Files are fetched, checked and unpacked in a hidden folder beside it, so that a second attempt
keeps the files that the first one finished.
"""

import os
import shutil
import sys
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from datamodules.atomic import publish, replacing
from datamodules.errors import UserError, nearest
from datamodules.sources.catalogue import CATALOGUE, MB, Part, PublicSet

if TYPE_CHECKING:
    from rich.progress import Progress

MOST_MEMBERS = 100_000
MOST_UNPACKED_BYTES = 30_000 * MB
_SECONDS_TO_CONNECT_AND_READ = (5, 60)
_OTHER_WAYS = (
    "To use a copy that you have, add data.root=FOLDER. "
    "To try the framework on generated images, use data=synthetic."
)


def download(name: str, root: Path, url: str | None = None) -> Path:
    """Download a set into `root/name`, unless that folder holds files. Return the folder."""
    if name not in CATALOGUE:
        raise UserError(f"There is no public set '{name}'. {nearest(name, CATALOGUE)}")
    folder = root.expanduser() / name
    if _holds_files(folder):
        _say(f"{folder} already holds files, so it is left as it is.")
    provide(name, folder, url, allowed=True)
    return folder


def provide(name: str, folder: Path, url: str | None, allowed: bool) -> None:
    """Leave a folder that holds files alone. Else download the set as that folder, if allowed."""
    folder = folder.expanduser().resolve()
    if _holds_files(folder):
        return
    public = CATALOGUE[name]
    if not public.parts:
        raise UserError(
            f"There is no {public.title} in {folder}. Make one with the ISIC's isic-cli: "
            f"isic image download {folder}"
        )
    if not allowed:
        raise UserError(
            f"{public.title} is not in {folder}. To download its {_size(public.size)}, add "
            f"data.download=true. {_OTHER_WAYS}"
        )
    try:
        _download_in_turn(public, folder, url)
    # pooch reports a wrong checksum as a ValueError, and network errors are OSErrors.
    except (OSError, ValueError) as error:
        raise UserError(
            f"Could not download {public.title} into {folder}: {_cause(error)}\n"
            f"The same command tries again, and keeps the files that were finished. {_OTHER_WAYS}"
        ) from error


def _download_in_turn(public: PublicSet, folder: Path, url: str | None) -> None:
    from filelock import FileLock, Timeout

    if os.path.ismount(folder):
        raise OSError("it is a mount point. Name a folder inside it.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f".{folder.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        _say(f"Waiting for another job that is downloading {public.title}.")
        lock.acquire()
    try:
        if not _holds_files(folder):
            _download_set(public, folder, url)
    finally:
        lock.release()


def _download_set(public: PublicSet, folder: Path, url: str | None) -> None:
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

    work = folder.with_name(f".{folder.name}.download")
    finished, scratch = work / "finished", work / "scratch"
    # Only a job that was killed leaves anything in it.
    shutil.rmtree(scratch, ignore_errors=True)
    finished.mkdir(parents=True, exist_ok=True)
    scratch.mkdir()
    parts = [p for p in public.parts if not (finished / p.name.removesuffix(".zip")).exists()]
    # Another server's copy may be smaller. Each file is also checked at the size it announces.
    if url is None:
        sizes = [MB * part.megabytes for part in parts]
        _need_space(work, sum(sizes) + max(sizes, default=0))
    use = "" if public.commercial else " (no commercial use)"
    _say(f"Downloading {public.title}, about {_size(public.size)}, into {folder}")
    _say(f"Licence: {public.licence}{use}. Credit: {public.credit}.")
    columns = (*Progress.get_default_columns(), DownloadColumn(), TransferSpeedColumn())
    try:
        for part in parts:
            with Progress(*columns, console=Console(stderr=True)) as progress:
                file = _fetch(part, url or public.url, scratch, progress)
            if file.suffix == ".zip":
                _say(f"Unpacking {part.name}")
                _unpack(file, finished)
                file.unlink()
            else:
                publish(file, finished / part.name)
    finally:
        shutil.rmtree(scratch)
    # This fails, and so replaces nothing, if the user has put files there meanwhile.
    finished.replace(folder)
    work.rmdir()


class _Transfer:
    """Stands where pooch expects a tqdm bar. It learns the length that the server announces."""

    def __init__(self, name: str, folder: Path, progress: "Progress") -> None:
        self.total = 0
        self._folder, self._progress, self._started = folder, progress, False
        self._task = progress.add_task(name, total=None)

    def update(self, count: int) -> None:
        if not self._started:
            self._started = True
            _need_space(self._folder, self.total)
        self._progress.update(self._task, total=self.total or None, advance=count)

    def reset(self) -> None:
        self._progress.update(self._task, completed=0)

    def close(self) -> None:
        self._progress.refresh()


def _fetch(part: Part, base: str, folder: Path, progress: "Progress") -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    transfer = _Transfer(part.name, folder, progress)
    downloader = pooch.HTTPDownloader(
        progressbar=transfer,
        chunk_size=MB // 4,
        timeout=_SECONDS_TO_CONNECT_AND_READ,
        # The announced length is the file's own only if the server does not compress it.
        headers={"Accept-Encoding": "identity", "User-Agent": "lesionlab"},
    )
    address = f"{base.rstrip('/')}/{part.address or part.name}"
    checksum = part.md5 and f"md5:{part.md5}"
    file = Path(pooch.retrieve(address, checksum, part.name, folder, downloader=downloader))
    # A zip file is checked as it is unpacked.
    if not checksum and file.suffix != ".zip":
        if file.stat().st_size != transfer.total:
            raise ValueError(f"{part.name} came without its length, or shorter than that.")
        with file.open("rb") as table:
            if not table.read(16).lstrip(b'\xef\xbb\xbf"').startswith(b"image"):
                raise ValueError(f"the server sent something else, not the table {part.name}.")
    return file


def _unpack(file: Path, finished: Path) -> None:
    try:
        with zipfile.ZipFile(file) as archive, replacing(file.with_suffix("")) as draft:
            _need_space(file.parent, _check_members(file.name, archive.infolist()))
            # This checks each member's length and CRC, and writes a link as a plain file.
            archive.extractall(draft)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{file.name} is damaged ({error}).") from error
    unpacked = file.with_suffix("")
    # The ISIC's zip files hold a folder of their own name, and HAM10000's hold bare images.
    inner = unpacked / file.stem
    (inner if inner.is_dir() else unpacked).replace(finished / file.stem)


def _check_members(name: str, members: list[zipfile.ZipInfo]) -> int:
    """Refuse a zip file that no public set could be. Return its unpacked size."""
    size = sum(member.file_size for member in members)
    if not 0 < len(members) <= MOST_MEMBERS or size > MOST_UNPACKED_BYTES:
        raise ValueError(
            f"{name} holds {len(members)} files of {_size(size)}. The limits are 1 to "
            f"{MOST_MEMBERS} files and {_size(MOST_UNPACKED_BYTES)}."
        )
    for member in members:
        path = PurePosixPath(member.filename)
        if path.is_absolute() or ".." in path.parts:
            raise ValueError(f"{name} holds {member.filename!r}, which is outside its folder.")
    return size


def _holds_files(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise UserError(f"Cannot read the folder {folder}: {error.strerror}.") from error


def _need_space(folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < size:
        raise OSError(f"it needs {_size(size)} of free disk, and there is {_size(free)}.")


def _cause(error: BaseException) -> str:
    """A network error's plain cause, such as "Connection refused", lies under several wrappers."""
    while not isinstance(error, ValueError) and (inner := error.__cause__ or error.__context__):
        error = inner
    return str(error).rstrip(".") + "."


def _size(count: int) -> str:
    return f"{count / (1000 * MB):.1f} GB" if count >= 1000 * MB else f"{count / MB:.0f} MB"


def _say(message: str) -> None:
    print(message, file=sys.stderr)
