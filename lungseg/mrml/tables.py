"""Rows of measurements as table nodes, and table nodes in a panel."""

import hashlib
import textwrap
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import qt
import slicer
import vtk

from lungseg.mrml.parameters import silenced
from lungseg.mrml.scene import Segmentation, add_node, link_part
from lungseg.mrml.tags import source_volume

FINGERPRINT = "LungSeg.Fingerprint"
WRITTEN_ROWS = "LungSeg.WrittenRows"
MAX_VISIBLE_ROWS = 7
ROW_PADDING, CELL_PADDING = 6, 10
TABLE_WIDTH = 398  # what a panel of 450 pixels leaves beside its margins
SHORT_NAME = "Nodule 10"  # is never broken

Rows = Sequence[Mapping[str, object]]


def write_table(node: slicer.vtkMRMLTableNode | None, name: str, rows: Rows) -> slicer.vtkMRMLTableNode:
    """Put ``rows`` into ``node``, or into a new node if there is none or the user has changed it, and return that."""
    if node is None or node.GetAttribute(FINGERPRINT) != _digest(read_table(node)):
        node = add_node("vtkMRMLTableNode", name)
    elif node.GetAttribute(WRITTEN_ROWS) == _digest(rows):
        return node  # untouched, so that the scene does not count as changed
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for title in dict.fromkeys(title for row in rows for title in row):
            node.AddColumn(_column(title, [row.get(title) for row in rows]))
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
        node.SetAttribute(WRITTEN_ROWS, _digest(rows))
        node.SetAttribute(FINGERPRINT, _digest(read_table(node)))
    return node


def write_part_table(result: Segmentation, role: str, name: str, rows: Rows) -> None:
    """Write the table that belongs to a result. "{name}" in its name stands for the scan's."""
    name = name.format(name=(source_volume(result) or result).GetName())
    link_part(result, role, write_table(result.GetNodeReference(role), name, rows))


def read_table(node: slicer.vtkMRMLTableNode | None) -> list[dict[str, str]]:
    """Return the rows of a table as text, by column name."""
    if node is None:
        return []
    names = [node.GetColumnName(column) for column in range(node.GetNumberOfColumns())]
    return [
        {e: node.GetCellText(row, column) for column, e in enumerate(names)} for row in range(node.GetNumberOfRows())
    ]


def show_rows(widget: qt.QTableWidget, rows: Rows, most_rows: int = MAX_VISIBLE_ROWS) -> None:
    """Fill a read-only table in a panel and make it as high as its rows. Without rows it is hidden.

    The first column holds names. One that is too long for the room that the others leave is broken into lines.
    """
    titles = list(rows[0]) if rows else []
    widget.visible = bool(rows)
    widget.rowCount, widget.columnCount = len(rows), len(titles)
    headings = [title.replace("-", "-\n") for title in titles]  # a narrower column leaves more for the names
    widget.setHorizontalHeaderLabels(headings)
    widget.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
    widget.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
    widget.setSelectionMode(qt.QAbstractItemView.SingleSelection)
    widget.verticalHeader().visible = widget.horizontalHeader().highlightSections = False
    widget.wordWrap, metrics = False, widget.fontMetrics()
    texts = [[*e.splitlines(), *(str(row[title]) for row in rows)] for title, e in zip(titles, headings, strict=True)]
    widths = [CELL_PADDING + max(map(metrics.horizontalAdvance, column)) for column in texts]
    least = min(widths[0], CELL_PADDING + metrics.horizontalAdvance(SHORT_NAME)) if rows else 0
    bar_size = widget.verticalScrollBar().sizeHint.width()
    room = TABLE_WIDTH - sum(widths[1:]) - (bar_size if len(rows) > most_rows else 0)
    scrolls, widths[:1] = room < least, [max(room, least)]  # only with a large font
    widget.horizontalHeader().minimumSectionSize = widget.verticalHeader().minimumSectionSize = 1
    for column, width in enumerate(widths if rows else ()):
        mode = qt.QHeaderView.Fixed if column or scrolls else qt.QHeaderView.Stretch
        widget.horizontalHeader().setSectionResizeMode(column, mode)
        widget.setColumnWidth(column, width)
    heights = []
    for index, row in enumerate(rows):
        lines = _broken(str(row[titles[0]]), metrics.horizontalAdvance, widths[0] - CELL_PADDING)
        for column, title in enumerate(titles):
            item = qt.QTableWidgetItem(str(row[title]) if column else "\n".join(lines))
            item.setTextAlignment((qt.Qt.AlignRight if column else qt.Qt.AlignLeft) | qt.Qt.AlignVCenter)
            widget.setItem(index, column, item)
        heights.append(len(lines) * metrics.height() + ROW_PADDING)
        widget.setRowHeight(index, heights[-1])
    header_height = max((len(each.splitlines()) for each in headings), default=1) * metrics.height() + ROW_PADDING
    widget.horizontalHeader().setFixedHeight(header_height)
    bar_height = bar_size if scrolls else 0
    widget.setFixedHeight(header_height + bar_height + sum(heights[:most_rows]) + 2 * widget.frameWidth)


def _broken(text: str, width_of: Callable[[str], int], width: int) -> list[str]:
    """Return the fewest lines that fit. Qt would cut a long word off, and a name may be a single one."""
    if width_of(text) <= width:
        return [text]
    attempts = (textwrap.wrap(text, length) for length in range(min(len(text), width), 0, -1))
    return next((lines for lines in attempts if all(width_of(line) <= width for line in lines)), [text])


def _column(title: str, values: list[object]) -> vtk.vtkAbstractArray:
    numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)
    column = vtk.vtkDoubleArray() if numeric else vtk.vtkStringArray()
    column.SetName(title)
    for value in values:
        column.InsertNextValue(value if numeric else "" if value is None else str(value))
    return column


def _digest(rows: Rows) -> str:
    return "1-" + hashlib.sha256(ascii(rows).encode()).hexdigest()[:32]


class RowTable:
    """``picked`` gets the key of the row that the user has clicked or stepped to, and never one set by ``show``."""

    def __init__(
        self, widget: qt.QTableWidget, picked: Callable[[Any], object], most_rows: int = MAX_VISIBLE_ROWS
    ) -> None:
        self._widget, self._picked, self._mostRows = widget, picked, most_rows
        self._rows: dict[Hashable, Mapping[str, str]] | None = None
        self._selected: Hashable = None
        widget.connect("itemSelectionChanged()", self._onSelectionChanged)
        widget.connect("cellClicked(int,int)", self._pick)  # a click on the selected row goes back there

    def show(self, rows: Mapping[Any, Mapping[str, str]], selected: Hashable) -> None:
        with silenced(self._widget):
            if self._rows is None or list(rows.items()) != list(self._rows.items()):
                self._rows = dict(rows)
                show_rows(self._widget, list(rows.values()), self._mostRows)
            elif selected == self._selected:
                return
            self._selected = selected
            self._widget.clearSelection()
            if selected in rows:
                self._widget.setCurrentCell(list(rows).index(selected), 0)

    def _onSelectionChanged(self) -> None:
        if items := self._widget.selectedItems():
            self._pick(items[0].row())

    def _pick(self, row: int) -> None:
        self._selected = list(self._rows or ())[row]
        self._picked(self._selected)
