"""Put a report in its folder, replacing or removing only what an earlier report wrote there."""

import hashlib
import shutil
from pathlib import Path

from datamodules.atomic import replacing, write_text
from datamodules.errors import UserError, some

_LEDGER = ".lesionlab-report"


def deliver(draft: Path, out: Path) -> None:
    ledger = out / _LEDGER
    earlier = set(ledger.read_text(encoding="utf-8").splitlines()) if ledger.exists() else set()
    new = {file.relative_to(draft): _entry(draft, file) for file in _files(draft)}
    listed = {entry.partition(" ")[2] for entry in earlier}
    ours = {
        file.relative_to(out)
        for file in _files(out)
        if file.relative_to(out).as_posix() in listed and _entry(out, file) in earlier
    }
    if theirs := [name for name in new if (out / name).exists() and name not in ours]:
        raise UserError(
            f"The report would replace files in {out} that it did not write, or that were edited: "
            f"{some(theirs)}. Move them, or choose another --out."
        )
    # Listed before they are written, so that a report that is killed can still be replaced.
    write_text(ledger, "\n".join(sorted(earlier | set(new.values()))))
    for name in new:
        with replacing(out / name) as copy:
            shutil.copyfile(draft / name, copy)
    for name in ours - set(new):
        (out / name).unlink()
    write_text(ledger, "\n".join(sorted(new.values())))


def _files(folder: Path) -> list[Path]:
    found = (folder.glob(pattern) for pattern in ("*", "figures/*", "tables/*"))
    return sorted(file for files in found for file in files if file.is_file())


def _entry(folder: Path, file: Path) -> str:
    return f"{hashlib.sha256(file.read_bytes()).hexdigest()} {file.relative_to(folder).as_posix()}"
