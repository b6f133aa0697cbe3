"""Saved records as diff and check take them."""

import os
from pathlib import Path

from placement.common.errors import PlacementError
from placement.record import Record, is_record, load


def read_record(source: Record | str | os.PathLike[str], plan: bool = False) -> Record:
    if isinstance(source, Record):
        return plan_of(source, "the record") if plan else source
    path = Path(source)
    if path.is_file() and path.stat().st_size and not is_record(path):
        raise PlacementError(
            f"{path} is not a record; make one with: placement report MODEL --json FILE"
        )
    return plan_of(load(path), str(path)) if plan else load(path)


def plan_of(record: Record, name: str) -> Record:
    if record.mode == "planned":
        return record
    if record.plan is None:
        raise PlacementError(
            f"{name} holds no plan; make one with placement plan, or leave out --plan"
        )
    return record.plan
