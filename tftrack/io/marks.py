"""Marks, which start, correct or stop named targets, and the `--boxes` file that lists them."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tftrack.atomic import atomic_open
from tftrack.errors import InputError
from tftrack.io.sources.position import Position
from tftrack.io.tables import (
    ABSENT,
    BOX_COLUMNS,
    END,
    POLYGON_COLUMNS,
    STOP_KEYWORDS,
    TARGET_COLUMNS,
    Row,
    Table,
    create_header_error,
    escape_name,
    read_table,
    split_numbers,
    unescape_name,
)
from tftrack.regions import region_to_polygon
from tftrack.regions.formats import BOX_FORMATS, convert_region

_TOTAL_LABEL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


@dataclass(frozen=True)
class Mark:
    """Starts a target, or corrects it if an earlier frame has a mark with the same name.

    Attributes:
        region: a box or four corners, in pixels. Or a keyword that stops the tracker from this frame until the target's
            next mark: after "end" the target has no results, and after "absent" they are lost at its last pose.
        frame: 0-based frame index. If both `frame` and `time` are None, the frame at which the run starts.
        time: seconds since the first frame, instead of `frame`.
        box_format: as for `Tracker.init`. None selects the run's.
        video: the clip that the mark belongs to, in a command with many clips.
        backward: whether to also track backward from this frame, until that track meets the forward track.
    """

    name: str
    region: ArrayLike
    frame: int | None = None
    time: float | None = None
    box_format: str | None = None
    video: str | None = None
    backward: bool = False

    def __post_init__(self) -> None:
        if self.time is not None and (self.frame is not None or not 0 <= self.time < np.inf):
            raise InputError(f"time must be at least 0 and excludes frame, got time={self.time}, frame={self.frame}")
        if isinstance(self.region, str) and self.region not in STOP_KEYWORDS:
            raise InputError(f"region must be a box, four corners, {END!r} or {ABSENT!r}, got {self.region!r:.80}")
        if self.backward and not self.has_region:
            raise InputError(f"backward needs a box or four corners to track from, got {self.region!r}")

    @property
    def has_region(self) -> bool:
        return not isinstance(self.region, str)


def normalize_name(name: str) -> str:
    """Returns `name` as `read_marks` does: names that differ in Unicode composition or whitespace are one target."""
    return unicodedata.normalize("NFC", " ".join(unescape_name(name.strip()).split()))


def parse_numbers(text: str) -> list[float]:
    """Parses a region as typed or pasted: "10,20,30,40" or "(10, 20, 30, 40)"."""
    try:
        return [float(field) for field in split_numbers(text)]
    except ValueError:
        raise InputError(f"expected a box x,y,w,h in pixels, such as 120,80,64,48, got {text!r}") from None


def parse_number_tuple(text: str, syntax: str, name: str) -> tuple[float, ...]:
    """Parses the option `name`, which has one number per comma-separated word of `syntax`."""
    with suppress(InputError):
        if len(numbers := parse_numbers(text)) == len(syntax.split(",")):
            return tuple(numbers)
    raise InputError(f"{name} must be the numbers {syntax}, got {text!r}")


def read_marks(path: str | PathLike[str], box_format: str = "xywh", allow_empty: bool = False) -> list[Mark]:
    """Reads a box table whose rows have a name, a frame or a time, and a region. Lost rows are skipped.

    `box_format` applies to a table without a header, and to the columns x, y, w, h. Other columns name their format.
    """
    table = read_table(path)
    for required in (TARGET_COLUMNS, ("frame", "time")):
        if table.header and table.columns.keys().isdisjoint(required):
            raise create_header_error(table.header, f"the header must have the column {' or '.join(required)}")
    if table.header and table.layout == BOX_COLUMNS and box_format == "xyxy":
        raise table.header.create_error(
            "the header names a width and a height, but box_format is xyxy: use x1,y1,x2,y2"
        )
    if table.header and table.layout == BOX_COLUMNS and box_format == "xywhr" and "angle" not in table.columns:
        raise create_header_error(table.header, "box_format xywhr needs the column rotation, in radians")
    rows = table.rows[:-1] if _has_total_row(table.rows) else table.rows
    marks = [
        _parse_mark(table if table.header else _infer_columns(table, row, box_format), row, box_format)
        for row in rows
        if not table.is_lost(row)
    ]
    if not marks and not allow_empty:
        raise InputError(f"{path} has no boxes: expected rows of name,frame,x,y,w,h")
    return marks


def write_marks(path: str | PathLike[str], marks: Sequence[Mark]) -> None:
    """Atomically writes a file that `read_marks` reads without rounding. An "xywhr" box is written as its corners."""
    rows = list(map(_format_mark, marks))
    used_columns = {"name", "frame", *BOX_COLUMNS}.union(*rows)
    all_columns = ("video", "name", "frame", "time", *BOX_COLUMNS, *POLYGON_COLUMNS, "backward")
    columns = [column for column in all_columns if column in used_columns]
    with atomic_open(path) as file:
        csv.writer(file, lineterminator="\n").writerow(columns)
        for row in rows:
            # `csv` does not quote what `read_rows` would take for another delimiter or a comment.
            quoting = csv.QUOTE_ALL if re.search("[;|#]", "".join(map(str, row.values()))) else csv.QUOTE_MINIMAL
            csv.DictWriter(file, columns, lineterminator="\n", quoting=quoting).writerow(row)  # type: ignore[arg-type]


def _format_mark(mark: Mark) -> dict[str, Any]:
    """Returns the non-empty cells of a mark's row, by column."""
    cells: dict[str, Any] = {"name": escape_name(mark.name)}
    if mark.time is None:
        cells["frame"] = mark.frame or 0
    else:
        cells["time"] = _format_number(mark.time)
    if mark.has_region:
        values = np.ravel(convert_region(mark.region, mark.box_format or "xywh"))
        cells.update(
            zip(BOX_COLUMNS if len(values) == 4 else POLYGON_COLUMNS, map(_format_number, values), strict=True)
        )
    else:
        cells["x"] = mark.region
    if mark.video:
        cells["video"] = escape_name(mark.video)
    if mark.backward:
        cells["backward"] = 1
    return cells


def _format_number(value: float) -> str:
    return np.format_float_positional(float(value), trim="-")


def _has_total_row(rows: list[Row]) -> bool:
    """Returns whether the last row is a spreadsheet's sum of the others, rather than a target named Total."""
    if not rows or not any(map(_TOTAL_LABEL.fullmatch, rows[-1].fields)):
        return False
    *body, total = rows

    def parse_summand(row: Row, index: int) -> float:
        field = row.get_field(index)
        return 0 if field.lower() in ("", *STOP_KEYWORDS) else row.parse_number(field)

    try:
        return all(
            abs(total.parse_number(field) - sum(parse_summand(row, index) for row in body)) < 0.51
            for index, field in enumerate(total.fields)
            if field and not _TOTAL_LABEL.fullmatch(field)
        )
    except InputError:
        return False


def _infer_columns(table: Table, row: Row, box_format: str) -> Table:
    """Names the columns of a headerless row by its field count."""
    box_columns = (*BOX_COLUMNS, "angle") if box_format == "xywhr" else BOX_COLUMNS
    last_field = row.fields[-1].lower()
    layout = {len(box_columns): box_columns, 8: POLYGON_COLUMNS}.get(len(row.fields) - 2 - (last_field == "backward"))
    if len(row.fields) == 3 and last_field in STOP_KEYWORDS:
        layout = box_columns
    if layout is None:
        expected = f"name,frame,{BOX_FORMATS[box_format]} or name,frame,x1 to y4 or name,frame,{END} or {ABSENT}"
        raise row.create_error(f"expected {expected}, got {len(row.fields)} fields")
    if row.fields[7:] == ["-1"] * 3:
        raise row.create_error("looks like a MOT row (frame, id, x, y, w, h, ...): add a header that names the columns")
    columns = {column: index for index, column in enumerate(("name", "frame", *layout, "backward"))}
    return replace(table, columns=columns, layout=layout)


def _parse_mark(table: Table, row: Row, box_format: str) -> Mark:
    if not (name := normalize_name(table.get_target_name(row))):
        raise row.create_error("name is empty")
    if not (video := unescape_name(table.get_cell(row, "video"))) and "video" in table.columns:
        raise row.create_error("video is empty")
    keyword, time = _find_stop_keyword(table, row), table.get_cell(row, "time")
    region: Any = keyword or table.parse_region(row).tolist()
    backward = not keyword and table.parse_flag(row, "backward")  # A spreadsheet's column may be filled in every row.
    frame = None if time and not table.get_cell(row, "frame") else table.parse_frame_index(row)
    if keyword or table.layout[:4] != BOX_COLUMNS:
        box_format = "xywh"
    elif box_format == "xywhr" and len(region) == 4:
        region.append(row.parse_number(table.get_cell(row, "angle")))
    try:
        if not keyword:
            region_to_polygon(convert_region(region, box_format))
        seconds = _parse_seconds(time) if frame is None else None
        return Mark(name, region, frame, seconds, box_format, video or None, backward)
    except InputError as error:
        raise row.create_error(error) from None


def _find_stop_keyword(table: Table, row: Row) -> str | None:
    """Returns the keyword in a region's cell or, if the row has no region, in any cell but a name."""
    cells = [table.get_cell(row, column) for column in (*table.layout, *BOX_COLUMNS)]
    if not any(cells):
        name_indices = {table.columns.get(column) for column in (*TARGET_COLUMNS, "video")}
        cells = [field for index, field in enumerate(row.fields) if index not in name_indices]
    return next((cell.lower() for cell in cells if cell.lower() in STOP_KEYWORDS), None)


def _parse_seconds(text: str) -> float:
    """Parses "4.5", "4,5", "4.5 s" or "1:30"."""
    text = text.replace(",", ".").replace(" ", "")
    return Position.parse(text if ":" in text else text.removesuffix("s") + "s").value
