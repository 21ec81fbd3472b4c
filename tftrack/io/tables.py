"""The reader of box tables: `--boxes` files, annotations and tracker results."""

import csv
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tftrack.errors import InputError
from tftrack.regions import box_to_polygon
from tftrack.settings import parse_boolean

BOX_COLUMNS = ("x", "y", "w", "h")
POLYGON_COLUMNS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
TARGET_COLUMNS = ("name", "trackid", "id")  # In order of precedence.
END, ABSENT = STOP_KEYWORDS = ("end", "absent")  # In a `--boxes` file, either replaces a row's region.
_CENTER_COLUMNS = ("cx", "cy", "w", "h")
# In order of precedence. Corners precede sizes, because `width` beside `xmax` is often the image's width.
_REGION_LAYOUTS = (
    POLYGON_COLUMNS,
    ("x1", "y1", "x2", "y2"),
    ("x", "y", "x2", "y2"),
    BOX_COLUMNS,
    ("x1", "y1", "w", "h"),
    _CENTER_COLUMNS,
)
# Each column's other names, as `_normalize_column_name` spells them.
_COLUMN_SYNONYMS = {
    "name": "target targetname object objectname",
    "trackid": "targetid objectid",
    "frame": "start startframe firstframe framenumber framenum frameno frameindex frameidx frameid",
    "time": "times timesec timeseconds seconds starttime starttimes starttimesec starttimeseconds starts",
    "lost": "islost absent outside",
    "angle": "rotation theta",
    "x": "left xmin minx xtl xleft topleftx",
    "y": "top ymin miny ytl ytop toplefty",
    "w": "width",
    "h": "height",
    "x2": "right xmax maxx xbr xright bottomrightx",
    "y2": "bottom ymax maxy ybr ybottom bottomrighty",
    "cx": "xc xcenter centerx xcentre centrex",
    "cy": "yc ycenter centery ycentre centrey",
    **dict.fromkeys(("id", "score", "video", "backward", "x1", "y1", "x3", "y3", "x4", "y4"), ""),
}
_COLUMN_BY_NAME = {name: column for column, names in _COLUMN_SYNONYMS.items() for name in (column, *names.split())}
_EXPECTED_HEADER = "the header must name x,y,w,h or xmin,ymin,xmax,ymax or cx,cy,w,h or x1,y1 to x4,y4"
_MIN_HEADER_MATCHES = 3
_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_PLAIN_NUMBERS = re.compile(rb"[-\d][-+.,\deENna \t\r\n]*")
_FORMULA_START = re.compile(r"\s*[=+\-@]")
_DELIMITER_SAMPLE_LINES = 20
_MAX_NORMALIZED_COORDINATE = 2  # Above 1, since a box may extend past the frame.


class Row(NamedTuple):
    """A row's fields, stripped of whitespace and of trailing empty fields."""

    path: str
    line_number: int
    fields: list[str]
    delimiter: str

    def create_error(self, cause: object) -> InputError:
        return InputError(f"{self.path}, line {self.line_number}: {cause}")

    def get_field(self, index: int) -> str:
        return self.fields[index] if index < len(self.fields) else ""

    def parse_number(self, field: str) -> float:
        """Parses a field. A comma is a decimal separator unless it is the delimiter."""
        try:
            return float((field if self.delimiter == "," else field.replace(",", ".")).replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            raise self.create_error(f"expected a number such as 1234.5, got {field[:40]!r}") from None

    def parse_numbers(self, fields: list[str]) -> np.ndarray:
        """Parses several fields, and rejects a spreadsheet's "1.200" among integers, which may mean 1200."""
        if self.delimiter == ";":
            decimals = [field for field in fields if "." in field or "," in field]
            if 0 < len(decimals) < len(fields) and all(re.fullmatch(r"[1-9][.,]\d{3}", field) for field in decimals):
                raise self.create_error(f"{decimals[0]!r} is ambiguous: remove digit grouping, or add a decimal digit")
        return np.array([self.parse_number(field) for field in fields])

    def is_text(self) -> bool:
        """Returns whether the first field and at least half of all fields are not numbers, as in a title or header."""
        is_number = [bool(_NUMBER.fullmatch(field)) for field in self.fields]
        is_stop_row = is_number == [False, True, False] and self.fields[2].lower() in STOP_KEYWORDS
        return not is_number[0] and 2 * sum(is_number) <= len(is_number) and not is_stop_row


@dataclass(frozen=True)
class Table:
    """The data rows of a box table.

    Attributes:
        columns: the field index of each recognized column, by canonical name. Empty if there is no header.
        layout: the columns that hold the region. Empty if there is no header.
    """

    path: str
    rows: list[Row]
    header: Row | None
    columns: dict[str, int]
    layout: tuple[str, ...]

    def get_cell(self, row: Row, column: str) -> str:
        return row.get_field(self.columns[column]) if column in self.columns else ""

    def get_target_name(self, row: Row) -> str:
        return self.get_cell(row, next((column for column in TARGET_COLUMNS if column in self.columns), "name"))

    def parse_frame_index(self, row: Row) -> int:
        cell = self.get_cell(row, "frame")
        index = row.parse_number(cell or "nan")
        # In a spreadsheet's export, "1.000" may be 1000.
        is_ambiguous = row.delimiter in ";\t" and re.fullmatch(r"[1-9]\d*[.,]\d{3}", cell)
        if is_ambiguous or not (0 <= index < 1e9 and index.is_integer()):
            raise row.create_error(f"frame must be a non-negative integer without digit grouping, got {cell!r}")
        return int(index)

    def is_lost(self, row: Row) -> bool:
        return self.parse_flag(row, "lost")

    def parse_flag(self, row: Row, column: str) -> bool:
        """Parses a Boolean cell. An empty cell is false, and the column's own name is true."""
        cell = self.get_cell(row, column)
        if (value := cell.lower() == column or parse_boolean(cell or "0")) is None:
            raise row.create_error(f"{column} must be 0 or 1, got {cell!r}")
        return value

    def parse_region(self, row: Row) -> np.ndarray:
        """Returns x, y, w, h or x1 to y4, NaN if the cells are empty. Without a header, returns all numbers."""
        layout = self.layout
        if not layout:
            return row.parse_numbers(row.fields)
        if layout == POLYGON_COLUMNS and not self.get_cell(row, "x1") and self.get_cell(row, "x"):
            layout = BOX_COLUMNS
        cells = [self.get_cell(row, column) for column in layout]
        if any(cells) and not all(cells):
            raise row.create_error(f"{layout[cells.index('')]} is empty")
        region = row.parse_numbers([cell or "nan" for cell in cells])
        if layout == _CENTER_COLUMNS:
            region[:2] -= region[2:] / 2
        elif layout[-1] == "y2":
            region[2:] -= region[:2]
        return region

    def split_targets(self) -> dict[str, "Table"]:
        """Returns each target's rows by name, or this table under the name "" if it has one target."""
        rows_by_name: dict[str, list[Row]] = {}
        for row in self.rows if "frame" in self.columns else ():
            rows_by_name.setdefault(unescape_name(self.get_target_name(row)), []).append(row)
        # A name that differs in every row is a file name or a row number.
        if not 1 < len(rows_by_name) < len(self.rows):
            return {"": self}
        return {name: replace(self, rows=rows) for name, rows in rows_by_name.items()}

    def parse_regions(self) -> list[np.ndarray]:
        """Parses every row of one target's table, and rejects values that are not that target's pixel coordinates."""
        if len(names := sorted(self.split_targets())) > 1:
            raise InputError(f"{self.path} must have one target, got {names[:3]}: use a file per target")
        regions = [self.parse_region(row) for row in self.rows]
        _check_pixel_units(np.concatenate([np.empty(0), *regions]), self.path)
        if not self.header and set(map(len, regions)) == {8}:
            _check_not_mot(np.array(regions), self.path)
        return regions


def escape_name(name: str) -> str:
    """Returns the cell for `name`, with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{name}" if _FORMULA_START.match(name) else name


def unescape_name(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell, 1) else cell


def split_numbers(text: str) -> list[str]:
    """Splits a list as typed or pasted: "10,20,30,40", "10 20 30 40" or "[(10, 20), (30, 40)]"."""
    return re.findall(r"[^\s,;()\[\]]+", text)


def read_text(path: str | PathLike[str]) -> str:
    """Reads a UTF-8, UTF-16, UTF-32 or Windows-1252 file."""
    from charset_normalizer import from_bytes  # Deferred: tracking without a table does not need it.

    data = Path(path).read_bytes()
    # Language statistics misjudge tables of numbers, even valid UTF-8. A one-byte sample disables them.
    encodings = [json.detect_encoding(data).removesuffix("-sig"), "cp1252"]
    if (match := from_bytes(data, steps=1, chunk_size=1, threshold=np.inf, cp_isolation=encodings).best()) is None:
        raise InputError(f"{path} is not text in a supported encoding: save it as UTF-8")
    return str(match)


def read_rows(path: str | PathLike[str]) -> list[Row]:
    """Reads the non-empty rows of a text file delimited by semicolons, tabs, bars, commas or spaces."""
    lines = [line.removeprefix("# ") for line in read_text(path).splitlines(keepends=True)]  # NumPy's header prefix
    counts = Counter(map(_detect_delimiter, reversed(lines[-_DELIMITER_SAMPLE_LINES:])))
    # Titles, empty lines and single values would otherwise count as space-delimited.
    file_delimiter = max(counts, key=lambda delimiter: (delimiter != " ", counts[delimiter]), default=",")
    reader = csv.reader(lines, delimiter=file_delimiter, skipinitialspace=True)
    rows, line_count, name = [], 0, str(path)
    try:
        for fields in reader:
            line, delimiter = lines[line_count], file_delimiter
            if reader.line_num > line_count + 1 and "".join(lines[line_count : reader.line_num]).count('"') % 2:
                raise csv.Error("a quote is not closed")
            if len(fields) == 1 and '"' not in line:  # Edited files mix delimiters.
                delimiter = _detect_delimiter(line)
                fields = line.split(delimiter.strip(" ") or None)
            fields = list(map(str.strip, fields))
            while fields and not fields[-1]:
                fields.pop()
            if fields:
                rows.append(Row(name, line_count + 1, fields, delimiter))
            line_count = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {line_count + 1}: {error}") from None
    return rows


def read_numbers(path: str | PathLike[str]) -> list[np.ndarray]:
    """Reads the numbers of each row below any title. Rows may differ in length and may contain NaN."""
    return [row.parse_numbers(row.fields) for row in dropwhile(Row.is_text, read_rows(path))]


def read_table(path: str | PathLike[str]) -> Table:
    """Reads a box table, skipping titles. A header is either honored or rejected."""
    rows = read_rows(path)
    text_rows = list(takewhile(Row.is_text, rows))
    match_counts = [sum(_normalize_column_name(field) in _COLUMN_BY_NAME for field in row.fields) for row in text_rows]
    if max(match_counts, default=0) >= _MIN_HEADER_MATCHES:
        header, *rows = rows[np.argmax(match_counts) :]
        return _apply_header(header, rows)
    rows = rows[len(text_rows) :]
    for row in text_rows if rows else ():
        # A title splits only at spaces; a header has a field for each column of a box.
        if len(row.fields) >= len(BOX_COLUMNS) and (row.delimiter != " " or rows[0].delimiter == " "):
            raise create_header_error(row, _EXPECTED_HEADER)
    return Table(str(path), rows, None, {}, ())


def _read_plain_regions(path: str | PathLike[str]) -> np.ndarray | None:
    """Reads a benchmark's usual file, which has only numbers, several times faster than `read_table`.

    Returns:
        (T, 4) or (T, 8) values, or None for any other file.
    """
    if not _PLAIN_NUMBERS.fullmatch(content := Path(path).read_bytes()):
        return None
    lines = content.decode().splitlines()
    try:
        regions = np.loadtxt(lines, delimiter=_detect_delimiter(lines[0]), ndmin=2)
    except ValueError:
        return None
    if regions.shape[1] not in (4, 8):
        return None
    _check_pixel_units(regions, path)
    if regions.shape[1] == 8:
        _check_not_mot(regions, path)
    return regions


def read_region_rows(path: str | PathLike[str]) -> Sequence[np.ndarray] | np.ndarray:
    """Reads one target's results, a row per frame: x, y, w, h or x1 to y4. Headerless rows may have any length."""
    if (plain_regions := _read_plain_regions(path)) is not None:
        return plain_regions
    table = read_table(path)
    regions = table.parse_regions()
    if "frame" in table.columns:
        frames = [table.parse_frame_index(row) for row in table.rows]
        for row, previous, frame in zip(table.rows[1:], frames, frames[1:], strict=False):
            if frame != previous + 1:
                raise row.create_error(f"results need a row per frame: expected frame {previous + 1}, got {frame}")
    return regions


def rows_to_polygons(rows: Sequence[np.ndarray] | np.ndarray, name: Path | str) -> tuple[np.ndarray, bool]:
    """Converts rows of 4 or 8 numbers to polygons.

    Args:
        rows: boxes and polygons, in any mix.
        name: the origin of the rows, for error messages.

    Returns:
        (T, 4, 2) polygons, NaN where a row is not finite or has no area, and whether every row is a box.
    """
    is_array = isinstance(rows, np.ndarray)  # Iterating over its rows would take longer than everything else.
    lengths = np.full(len(rows), np.shape(rows)[-1]) if is_array else np.fromiter(map(len, rows), int, len(rows))
    if (invalid := np.flatnonzero((lengths != 4) & (lengths != 8))).size:
        raise InputError(
            f"{name}, row {invalid[0] + 1}: expected 4 numbers (x,y,w,h) or 8 (corners), got {lengths[invalid[0]]}; "
            "other columns need a header"
        )
    values, is_box = np.concatenate([np.empty(0), *([np.ravel(rows)] if is_array else rows)]), lengths == 4
    values[~np.isfinite(values)] = np.nan
    boxes, corners = values[np.repeat(is_box, lengths)].reshape(-1, 4), values[np.repeat(~is_box, lengths)]
    boxes[(boxes[:, 2:] <= 0).any(1)] = np.nan
    polygons = np.empty((len(rows), 4, 2))
    polygons[is_box], polygons[~is_box] = box_to_polygon(boxes), corners.reshape(-1, 4, 2)
    polygons[~(np.ptp(polygons, axis=1) > 0).all(1)] = np.nan
    return polygons, bool(is_box.all())


def create_header_error(header: Row, cause: str) -> InputError:
    """Creates an error that lists the header's unrecognized columns."""
    unknown = [repr(field) for field in header.fields if _normalize_column_name(field) not in _COLUMN_BY_NAME]
    return header.create_error(cause + (f"; unknown columns: {', '.join(unknown):.200}" if unknown else ""))


def _detect_delimiter(line: str) -> str:
    line = re.sub(r'"[^"]*"', "", line)
    comma_count = line.count(",")
    for delimiter in ";\t|":
        # A field has at most one decimal comma, so those exceed the delimiters by at most one.
        if line.count(delimiter) >= max(1, comma_count - 1):
            return delimiter
    return "," if comma_count else " "


def _normalize_column_name(name: str) -> str:
    """Removes case, punctuation, a `bbox` prefix and a pixel unit: `BBox_X_min (px)` becomes `xmin`."""
    return re.sub(r"^(boundingbox|bbox|box|bb)|(px|pixels?)$", "", re.sub(r"[^\w%]|_", "", name.casefold()))


def _apply_header(header: Row, rows: list[Row]) -> Table:
    columns: dict[str, int] = {}
    for index, field in enumerate(header.fields):
        column = _COLUMN_BY_NAME.get(_normalize_column_name(field))
        if column and columns.setdefault(column, index) != index:
            raise header.create_error(f"columns {header.fields[columns[column]]!r} and {field!r} both mean {column}")
    # An incomplete polygon must not pass for the two corners of a box.
    layouts = _REGION_LAYOUTS if columns.keys().isdisjoint(POLYGON_COLUMNS[4:]) else (POLYGON_COLUMNS,)
    layout = next((layout for layout in layouts if columns.keys() >= set(layout)), None)
    if layout is None:
        raise create_header_error(header, _EXPECTED_HEADER)
    if layout == _CENTER_COLUMNS and "angle" in columns:
        raise header.create_error(f"column {header.fields[columns['angle']]!r} is not supported: use corners x1 to y4")
    rows = [row for row in rows if row.fields != header.fields]  # Concatenated files repeat the header.
    for row in rows:
        if len(row.fields) > len(header.fields):
            raise row.create_error(f"expected at most the header's {len(header.fields)} fields, got {len(row.fields)}")
    return Table(header.path, rows, header, columns, layout)


def _check_pixel_units(values: np.ndarray, path: str | PathLike[str]) -> None:
    values = values[np.isfinite(values)]
    if (values < _MAX_NORMALIZED_COORDINATE).all() and (values % 1).any():
        raise InputError(f"{path} has no value above {values.max():g}: expected pixels, not fractions")


def _check_not_mot(values: np.ndarray, path: str | PathLike[str]) -> None:
    if _is_mot_table(values):
        raise InputError(
            f"{path} looks like MOT rows (frame, id, x, y, w, h, ...), not four corners: "
            "add a header that names the columns"
        )


def _is_mot_table(values: np.ndarray) -> bool:
    """Returns whether (T, 8) values read as frame, id, x, y, w, h, confidence, class rather than as corners."""
    frames, ids, confidences = values[:, 0], values[:, 1], values[:, 6]
    is_one_track = len(values) > 1 and (np.diff(frames) > 0).all() and (ids == ids[0]).all()
    corners = values.reshape(-1, 4, 2)
    # The diagonals of a box or a rotated box share their midpoint.
    midpoint_offsets = np.abs(corners[:, 0] + corners[:, 2] - corners[:, 1] - corners[:, 3]).max(1) / 2
    is_irregular = np.mean(midpoint_offsets > 0.05 * np.ptp(corners, axis=1).max(1)) > 0.5
    return bool(is_irregular and not (values[:, :2] % 1).any() and (is_one_track or (np.abs(confidences) <= 1).all()))
