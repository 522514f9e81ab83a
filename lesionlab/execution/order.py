"""A resolved stage as a JSON file, for the workers that train it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from datamodules.atomic import write_text
from datamodules.images import Preparation
from lesionlab.execution.options import Options
from lesionlab.stages.work import Work

_FILE = "order.json"


@dataclass(frozen=True)
class Order:
    work: Work
    options: Options
    modules: list[str]
    code: str  # their digest when the stage got its key

    def write(self, folder: Path) -> None:
        write_text(folder / _FILE, json.dumps(self, default=_plain))

    @staticmethod
    def read(folder: Path) -> "Order":
        order: Order = json.loads((folder / _FILE).read_bytes(), object_hook=_rich)
        return order


_RECORDS = {kind.__name__: kind for kind in (Order, Work, Options, Preparation)}


def _plain(value: Any) -> dict[str, Any]:
    if isinstance(value, Path):
        return {"_type_": "Path", "path": str(value)}
    if isinstance(value, pd.DataFrame):
        types = value.dtypes.astype(str).to_dict()
        return {"_type_": "DataFrame", "table": value.to_dict("split"), "types": types}
    return {"_type_": type(value).__name__, **vars(value)}


def _rich(fields: dict[str, Any]) -> Any:
    match fields.pop("_type_", None):
        case None:
            return fields
        case "Path":
            return Path(fields["path"])
        case "DataFrame":
            return pd.DataFrame(**fields["table"]).astype(fields["types"])
        case name:
            return _RECORDS[name](**fields)
