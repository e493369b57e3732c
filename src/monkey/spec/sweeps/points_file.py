"""A sweep's points from a CSV file with a header, or a YAML list of mappings. Values stay as typed."""

import csv
import re
from collections.abc import Container

from monkey.common.errors import UsageError
from monkey.spec.sweeps.plan import Point
from monkey.spec.sweeps.space import check_name, refuse_too_many
from monkey.spec.yaml.value import Value


def load_points(path: str, switches: Container[str] = ()) -> list[Point]:
    """Only `switches` may be left blank: elsewhere a blank is a slip, or a row of units or totals."""
    points = (
        _from_yaml(path, switches) if path.lower().endswith((".yml", ".yaml", ".json")) else _from_csv(path, switches)
    )
    if not points:
        raise UsageError(f"{path} has no points. Give a header and a row for each trial, or a YAML list of mappings.")
    return points


def _from_yaml(path: str, switches: Container[str]) -> list[Point]:
    from monkey.spec.yaml.document import load_document

    document = load_document(path)
    if not (document.is_list or document.is_empty):
        raise document.error("the points should be a list; start each with a dash, like `- {lr: 0.1, seed: 1}`")
    points: list[Point] = []
    for item in document.items():
        for name, value in item.pairs().items():
            if value.is_empty and not value.text() and name not in switches:
                raise value.error(f'`{name}` has no value; give one, or "" for an empty word')
        points.append({check_name(name): _typed(value) for name, value in item.pairs().items()})
        if odd := set(points[0]) ^ set(points[-1]):
            raise item.error(f"this point and the first differ in having `{min(odd)}`; give every point the same names")
    return points


def _typed(value: Value) -> str:
    if value.is_list:
        return f"[{','.join(map(_typed, value.items()))}]"
    if value.is_mapping:
        return "{" + ",".join(f"{name}:{_typed(each)}" for name, each in value.pairs().items()) + "}"
    return value.text()


def _from_csv(path: str, switches: Container[str]) -> list[Point]:
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            # Names hold no separator, so the first one in the header is the file's.
            separator = re.search(r"[,;\t|]", next((line for line in file if line.strip()), ""))
            file.seek(0)
            reader = csv.reader(file, delimiter=separator[0] if separator else ",", skipinitialspace=True, strict=True)
            rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader if any(map(str.strip, row)))
            header, points = next(rows, (0, []))[1], []
            try:
                names = [check_name(name) for name in header if name]
            except UsageError as error:
                raise UsageError(f"{path}:{reader.line_num}: the first row must be the header. {error}") from None
            if len(set(names)) < len(names):
                raise UsageError(f"{path}: the header has a name twice. Keep one column for each parameter.")
            for line, cells in rows:
                points.append(_point(header, cells, f"{path}:{line}", reader.dialect.delimiter))
                if blank := [name for name, cell in points[-1].items() if not cell and name not in switches]:
                    raise UsageError(f"{path}:{line}: `{blank[0]}` is blank. Fill it in, or remove the row.")
                refuse_too_many(len(points))
            return points
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeDecodeError, csv.Error) as error:
        raise UsageError(f"{path} is not readable as CSV ({error}). Save it as CSV UTF-8.") from None


def _point(header: list[str], cells: list[str], place: str, separator: str) -> Point:
    point = {name: cell for name, cell in zip(header, cells, strict=False) if name}
    if len(point) < sum(map(bool, header)) or any(cells[len(header) :]) or cells == header:
        raise UsageError(f"{place}: this row does not fit the header. Give each name one value, and quote any commas.")
    for name, cell in point.items():
        if separator != "," and re.fullmatch(r"-?\d+,\d+(e[-+]?\d+)?", cell, re.IGNORECASE):
            raise UsageError(f"{place}: `{name}` is {cell}, which may be one number or two. Use a point, or brackets.")
    return point
