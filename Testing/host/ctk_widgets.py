"""Stand-ins for CTK's widgets."""

import fnmatch
import re

from PySide6 import QtCore, QtGui, QtWidgets

from host.pythonqt import StandIn


def fill(parent, *children):
    """Lay ``children`` out in a row that fills ``parent``."""
    layout = QtWidgets.QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)


class ctkCollapsibleButton(StandIn, QtWidgets.QWidget):
    PROPERTIES = {"text": "", "collapsed": False}
    SIGNALS = ("contentsCollapsed(bool)",)
    HEADER_HEIGHT = 24

    def __init__(self, parent=None):
        super().__init__(parent)
        self.setContentsMargins(0, self.HEADER_HEIGHT, 0, 0)
        self.setSizePolicy(
            QtWidgets.QSizePolicy.Minimum, QtWidgets.QSizePolicy.Preferred
        )  # as wide as its content likes
        self._folded = []

    def _changed(self, name, value):
        if name == "collapsed":
            self._fold()
            self._emit("contentsCollapsed(bool)", value)
        self.update()

    def _fold(self):
        collapsed = self._get("collapsed")
        if collapsed:
            self._folded += [child for child in self.children() if child.isWidgetType() and child.isVisibleTo(self)]
        for child in self._folded:
            child.setVisible(not collapsed)
        self._folded = self._folded if collapsed else []
        self.setMaximumHeight(self.HEADER_HEIGHT if collapsed else 2**24 - 1)

    def showEvent(self, event):
        self._fold()

    def mousePressEvent(self, event):
        if event.position().y() < self.HEADER_HEIGHT:
            self._set("collapsed", not self._get("collapsed"))

    def paintEvent(self, event):
        header = QtCore.QRect(0, 0, self.width() - 1, self.HEADER_HEIGHT - 1)
        with QtGui.QPainter(self) as painter:
            painter.fillRect(header, self.palette().window().color().darker(108))
            arrow = "▸" if self._get("collapsed") else "▾"
            painter.drawText(header, QtCore.Qt.AlignVCenter, f"  {arrow}  {self._get('text')}")


class ctkSliderWidget(StandIn, QtWidgets.QWidget):
    PROPERTIES = {"value": 0.0, "minimum": 0.0, "maximum": 99.0, "singleStep": 1.0, "pageStep": 10.0, "decimals": 2}
    PROPERTIES |= {"prefix": "", "suffix": "", "tracking": True}
    SIGNALS = ("valueChanged(double)",)
    TICKS = 1000

    def __init__(self, parent=None):
        super().__init__(parent)
        self._slider = QtWidgets.QSlider(QtCore.Qt.Horizontal, maximum=self.TICKS)
        self._box = QtWidgets.QDoubleSpinBox(maximum=self.PROPERTIES["maximum"])
        fill(self, self._slider, self._box)
        self._box.valueChanged.connect(self._moved)

    def _get(self, name):
        return self._box.value() if name == "value" else super()._get(name)

    def _changed(self, name, value):
        self._box.setProperty(name, value)
        self._place_handle()

    def _moved(self, value):
        self._place_handle()
        self._emit("valueChanged(double)", value)

    def _place_handle(self):
        low, high = self._box.minimum(), self._box.maximum()
        self._slider.setValue(round(self.TICKS * (self._box.value() - low) / (high - low or 1)))


class ctkPathLineEdit(StandIn, QtWidgets.QWidget):
    PROPERTIES = {"currentPath": "", "filters": 0, "nameFilters": (), "showHistoryButton": True}
    PROPERTIES |= {"sizeAdjustPolicy": 1, "label": ""}
    SIGNALS = ("currentPathChanged(QString)",)
    Dirs, Files, Drives, Readable, Writable, NoDot, NoDotDot = 0x1, 0x2, 0x4, 0x10, 0x20, 0x2000, 0x4000
    AdjustToMinimumContentsLength = 2

    def __init__(self, parent=None):
        super().__init__(parent)
        self._edit = QtWidgets.QLineEdit()
        fill(self, self._edit, QtWidgets.QToolButton(text="..."))
        self._edit.textChanged.connect(self._typed)

    def _get(self, name):
        return self._edit.text() if name == "currentPath" else super()._get(name)

    def _typed(self, text):
        """CTK is silent about text that is empty or does not match the name filters."""
        patterns = re.findall(r"\*[^ )]*", " ".join(self._get("nameFilters"))) or ["?*"]
        if any(fnmatch.fnmatchcase(text, pattern) for pattern in patterns):
            self._emit("currentPathChanged(QString)", text)

    def _changed(self, name, value):
        if name == "currentPath":
            self._edit.setText(value)


CLASSES = (ctkCollapsibleButton, ctkSliderWidget, ctkPathLineEdit)
