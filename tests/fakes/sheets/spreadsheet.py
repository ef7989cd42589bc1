"""A spreadsheet's grid, and the requests of batchUpdate that syncd uses."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

Json = dict[str, Any]
Cell = str | int | float | None

CELL_LIMIT, COLUMN_LIMIT, CHARACTER_LIMIT, TITLE_LIMIT = 10_000_000, 18_278, 50_000, 100


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def require(condition: object, message: str) -> None:
    if not condition:
        raise ApiError(400, message)


def cell_of(data: Json) -> Cell:
    """Google would take a formula too. syncd must never send one, so here it is refused."""
    value = data.get("userEnteredValue", {})
    if not value:
        return None
    if value.keys() == {"numberValue"}:
        kept = float(f"{value['numberValue']:.15g}")
        return int(kept) if kept.is_integer() else kept
    require(value.keys() == {"stringValue"}, f"neither text nor a number: {data}")
    text: str = value["stringValue"]
    require(len(text.encode("utf-16-le")) <= 2 * CHARACTER_LIMIT,
            f"Your input contains more than the maximum of {CHARACTER_LIMIT} characters in a "
            "single cell.")
    return text


def trimmed(items: list[Any]) -> list[Any]:
    while items and items[-1] in ("", []):
        items.pop()
    return items


@dataclass
class Sheet:
    id: int
    title: str
    row_count: int = 1000
    column_count: int = 26
    frozen_rows: int = 0
    hidden: bool = False
    rows: list[list[Cell]] = field(default_factory=list)  # may be smaller than the grid

    @property
    def properties(self) -> Json:
        grid = {"rowCount": self.row_count, "columnCount": self.column_count}
        return {"sheetId": self.id, "title": self.title, "gridProperties": grid}

    def put(self, row: int, column: int, cells: list[Cell]) -> None:
        require(row < self.row_count and column + len(cells) <= self.column_count,
                f"the cells lie outside the grid of {self.title}")
        self.rows += [[] for _ in range(row + 1 - len(self.rows))]
        old = self.rows[row] + [None] * (column - len(self.rows[row]))
        self.rows[row] = old[:column] + cells + old[column + len(cells):]

    def values(self, cells: str) -> list[list[Cell]]:
        """Whole rows, as "2:5", or whole columns, as "A:D"."""
        first, last = cells.split(":")
        if first.isdigit():
            require(1 <= int(first) <= self.row_count, f"{cells} exceeds grid limits")
            found = self.rows[int(first) - 1:int(last)]
        else:
            found = [row[ord(first) - ord("A"):ord(last) - ord("A") + 1] for row in self.rows]
        return trimmed([trimmed(["" if cell is None else cell for cell in row]) for row in found])


@dataclass
class Spreadsheet:
    title: str
    sheets: list[Sheet] = field(default_factory=list)
    named_ranges: dict[str, Json] = field(default_factory=dict)
    cell_limit: int = CELL_LIMIT  # as documented; Google has also been seen to allow twice that

    @property
    def cell_count(self) -> int:
        return sum(sheet.row_count * sheet.column_count for sheet in self.sheets)

    def find(self, title: str) -> Sheet | None:
        return next((each for each in self.sheets if each.title.lower() == title.lower()), None)

    def read(self, name: str) -> Json:
        match = re.fullmatch(r"'((?:[^']|'')+)'!([A-Z]:[A-Z]|\d+:\d+)", name)
        sheet = self.find(match[1].replace("''", "'")) if match else None
        if not match or not sheet:
            raise ApiError(400, f"Unable to parse range: {name}")
        values = sheet.values(match[2])
        return {"range": name, **({"values": values} if values else {})}

    def update(self, requests: list[Json]) -> None:
        """Applies all of them, or none."""
        draft = Spreadsheet(self.title, [replace(each, rows=each.rows[:]) for each in self.sheets],
                            dict(self.named_ranges))
        handlers = {"addSheet": draft._add_sheet, "updateCells": draft._update_cells,
                    "appendDimension": draft._append, "insertDimension": draft._insert,
                    "deleteDimension": draft._delete, "addNamedRange": draft._name_range,
                    "updateNamedRange": draft._move_range, "deleteNamedRange": draft._forget_range}
        require(requests, "there must be at least one request")
        for request in requests:
            [(kind, details)] = request.items()
            handlers[kind](details)
            require(draft.cell_count <= self.cell_limit,
                    "This action would increase the number of cells in the workbook above the "
                    f"limit of {self.cell_limit} cells.")
            require(all(each.column_count <= COLUMN_LIMIT for each in draft.sheets), "too wide")
        self.sheets, self.named_ranges = draft.sheets, draft.named_ranges

    def _sheet(self, holder: Json) -> Sheet:
        for sheet in self.sheets:
            if sheet.id == holder["sheetId"]:
                return sheet
        raise ApiError(400, f"No grid with id: {holder['sheetId']}")

    def _add_sheet(self, details: Json) -> None:
        given = details["properties"]
        grid = given.get("gridProperties", {})
        sheet = Sheet(given.get("sheetId", len(self.sheets)), given["title"],
                      grid.get("rowCount", 1000), grid.get("columnCount", 26),
                      grid.get("frozenRowCount", 0), given.get("hidden", False))
        require(not self.find(sheet.title), f"a sheet named {sheet.title} exists")
        require(all(each.id != sheet.id for each in self.sheets), "a sheet with that id exists")
        require(len(sheet.title) <= TITLE_LIMIT, "the title is too long")
        require(sheet.frozen_rows < sheet.row_count, "not all rows can be frozen")
        self.sheets.append(sheet)

    def _update_cells(self, details: Json) -> None:
        start = details["start"]
        sheet = self._sheet(start)
        require(details["fields"] == "userEnteredValue", "formats would be overwritten")
        for number, row in enumerate(details["rows"], start["rowIndex"]):
            sheet.put(number, start["columnIndex"], [cell_of(data) for data in row["values"]])

    def _append(self, details: Json) -> None:
        sheet = self._sheet(details)
        require(details["length"] > 0, "the length must be positive")
        if details["dimension"] == "ROWS":
            sheet.row_count += details["length"]
        else:
            sheet.column_count += details["length"]

    def _span(self, details: Json) -> tuple[Sheet, int, int]:
        span = details["range"]
        require(span["startIndex"] < span["endIndex"], "bad range")
        return self._sheet(span), span["startIndex"], span["endIndex"]

    def _insert(self, details: Json) -> None:
        sheet, start, end = self._span(details)
        model = start - 1 if details.get("inheritFromBefore") else start
        if details["range"]["dimension"] == "ROWS":
            require(0 <= model < sheet.row_count, "there is no row to inherit from")
            sheet.rows[start:start] = [[] for _ in range(start, end)]
            sheet.row_count += end - start
        else:
            require(0 <= model < sheet.column_count, "there is no column to inherit from")
            sheet.rows = [row[:start] + [None] * (end - start) + row[start:] for row in sheet.rows]
            sheet.column_count += end - start

    def _delete(self, details: Json) -> None:
        sheet, start, end = self._span(details)
        require(details["range"]["dimension"] == "ROWS", "syncd must never delete a column")
        require(end <= sheet.row_count, "the rows do not exist")
        del sheet.rows[start:end]
        sheet.row_count -= end - start
        require(sheet.row_count > sheet.frozen_rows, "one row that is not frozen must stay")

    def _name_range(self, details: Json) -> None:
        named = details["namedRange"]
        self._sheet(named["range"])
        require(re.fullmatch(r"[A-Za-z_]\w{0,249}", named["name"]), "the name is invalid")
        require(all(each["name"] != named["name"] for each in self.named_ranges.values()),
                "a named range with that name exists")
        require(named["namedRangeId"] not in self.named_ranges, "a range with that id exists")
        self.named_ranges[named["namedRangeId"]] = named

    def _move_range(self, details: Json) -> None:
        """That a missing one is refused is an assumption, on which fencing rests."""
        named = details["namedRange"]
        key = named["namedRangeId"]
        self._sheet(named["range"])
        require(details["fields"] == "range", "only the range is simulated")
        require(key in self.named_ranges, "there is no named range with that id")
        self.named_ranges[key] = {**self.named_ranges[key], "range": named["range"]}

    def _forget_range(self, details: Json) -> None:
        """Google does not say that a missing one is refused, so nothing may rely on that."""
        self.named_ranges.pop(details["namedRangeId"], None)
