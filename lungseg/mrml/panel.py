"""The widget of a module: tabs of sections over one logic and one parameter node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

import ctk
import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from lungseg.mrml.parameters import Binding
from lungseg.mrml.scene import Observer
from lungseg.mrml.waiting import progress_dialog

if TYPE_CHECKING:  # The sections import libraries that would slow Slicer's start.
    from lungseg.mrml.section import S, Section

VERSION_KEY, VERSION = "FormatVersion", "1"
# Each of these takes about as long to import as the others, once those before it are there.
IMPORT_STEPS = ("SimpleITK", "scipy.ndimage", "lungseg.study.state", "lungseg.study.study", "lungseg.mrml.study")
# The tabs are narrower than usual, so that all fit a panel of 450 pixels.
TAB_STYLE = """QTabBar::tab { padding: 5px 7px; }
QTabBar::tab:selected { background: palette(highlight); color: palette(highlighted-text); }"""
LEAST_PAGE_SIZE = (420, 150)
MARGIN = 4


class ModuleWidget(ScriptedLoadableModuleWidget, VTKObservationMixin):
    """Subclasses import their logic and sections inside the two methods below, which keeps Slicer's start quick."""

    def createLogic(self) -> Any:
        raise NotImplementedError

    def sectionClasses(self) -> Sequence[type[Section]]:
        """The first is the ``VolumeSection`` that names the scan."""
        raise NotImplementedError

    def __init__(self, parent: Any = None) -> None:
        VTKObservationMixin.__init__(self)  # This comes first, since without a parent the base class calls setup.
        self.sections: list[Section] = []
        self.busy = self._isSyncing = self._isInBatch = False
        self.refreshing: object = None
        """A token of the refresh that is under way. What the sections ask each other is the same throughout one."""
        self._bindings: list[Binding] = []
        self._nodeObserver, self._scan = Observer(self.catchUp), None
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        """The first panel of a session takes a second or two, of which about half is for importing the library."""
        ScriptedLoadableModuleWidget.setup(self)
        step, scene = _("Opening {name}").format(name=self.moduleName), slicer.mrmlScene
        with progress_dialog(cancellable=False) as progress:  # Slicer cannot take the opening of a module back.
            for index, name in enumerate(IMPORT_STEPS):
                progress(index / len(IMPORT_STEPS) / 2, step)
                import_module(name)
            self.logic, classes = self.createLogic(), self.sectionClasses()
            for index, sectionClass in enumerate(classes):
                progress((1 + index / len(classes)) / 2, step)
                self.sections.append(sectionClass(self))
        self.tabs = Tabs(self.layout, self.sections, self.refresh)
        for section in self.sections:
            section.setup()
            self._bindings += [
                Binding(key, getattr(section.ui, e), self._store) for key, e in section.parameters.items()
            ]
        self.addObserver(scene, scene.StartCloseEvent, self._onSceneClosing)
        self.addObserver(scene, scene.StartBatchProcessEvent, self._onBatchStarted)
        self.addObserver(scene, scene.EndBatchProcessEvent, self._onBatchEnded)
        self.addObserver(scene, scene.NodeAddedEvent, self._onNodeAdded)
        self.addObserver(scene, scene.NodeRemovedEvent, self._onNodeRemoved)
        self.catchUp()

    def section(self, sectionClass: type[S]) -> S:
        return next(section for section in self.sections if isinstance(section, sectionClass))

    @property
    def idle(self) -> bool:
        """Whether no job runs and none is due."""
        return all(section.idle for section in self.sections)

    @property
    def isEntered(self) -> bool:
        """Whether the user is in this module. A panel in a window of its own always counts as entered."""
        return getattr(self.parent, "isEntered", True)

    @property
    def isSettled(self) -> bool:
        """False while the widgets catch up with the scene. Their signals are then none of the user's doing.

        Selectors are rebuilt after a scene that was closed or read has stopped saying that it is busy.
        """
        return not (self._isSyncing or self._isInBatch or slicer.mrmlScene.IsBatchProcessing())

    def catchUp(self, *_event: object) -> None:
        """Show what the scene and the parameter node hold."""
        if self.isSettled:
            with self._syncing() as node:
                for binding in self._bindings:
                    binding.load(node)
            self.refresh()

    def refresh(self) -> None:
        self.tabs.showProgress()
        if not self.isSettled:
            return
        before, self._scan, self.refreshing = self._scan, self.sections[0].volume, object()
        try:
            for section in self.sections if self._scan is not before else ():
                section.scanChanged()
            for section in self.sections:
                section.refresh()
        finally:
            self.refreshing = None

    @contextmanager
    def holdingBack(self) -> Iterator[None]:
        """Count as busy, so that the nodes which the block adds do not each refresh the panel."""
        self.busy = True
        try:
            yield
        finally:
            self.busy = False

    def startOn(self, volume: slicer.vtkMRMLVolumeNode) -> None:
        """Choose ``volume`` and do the module's main job on it, unless a job is running."""
        for section in [] if self.busy else self.sections:
            section.startOn(volume)

    def enter(self) -> None:
        self.catchUp()
        for section in self.sections:
            section.enter()

    def exit(self) -> None:
        for section in self.sections:
            section.exit()

    def cleanup(self) -> None:
        self.removeObservers()
        self._nodeObserver.watch()
        self._bindings, self._scan = [], None
        self.tabs.cleanup()
        for section in self.sections:
            section.cleanup()

    @contextmanager
    def _syncing(self) -> Iterator[slicer.vtkMRMLScriptedModuleNode]:
        self._isSyncing = True
        try:
            self._nodeObserver.watch([node := self.logic.getParameterNode()])
            yield node
        finally:
            self._isSyncing = False

    def _store(self) -> None:
        if self.isSettled and self._bindings:
            with self._syncing() as node, slicer.util.NodeModify(node):
                node.SetParameter(VERSION_KEY, VERSION)
                for binding in self._bindings:
                    binding.store(node)
            self.catchUp()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeAdded(self, _scene: object, _event: object, node: slicer.vtkMRMLNode) -> None:
        """Other modules should not be slowed, and ``enter`` catches up. Nor should saving, which adds storage nodes."""
        if self.isEntered and not self.busy and not node.IsA("vtkMRMLStorageNode"):
            self.catchUp()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeRemoved(self, _scene: object, _event: object, node: slicer.vtkMRMLNode) -> None:
        """The sections let go of a volume at once, to free it. A job catches up when it ends."""
        if not self.busy and (self.isEntered or node.IsA("vtkMRMLVolumeNode")):
            self.catchUp()

    def _onBatchStarted(self, *_event: object) -> None:
        self._isInBatch = True

    def _onBatchEnded(self, *_event: object) -> None:
        self._isInBatch = False
        if not self.busy:
            self.catchUp()

    def _onSceneClosing(self, *_event: object) -> None:
        for section in self.sections:
            section.sceneClosing()
        if not any(section.status.running for section in self.sections):
            self.tabs.bar.currentIndex = 0  # The next scan starts at the first step.


class Tabs:
    """The sections that always show, a row of tabs, and the page of the current tab, which scrolls by itself.

    Slicer's own scroll area would not do: from the second visit to a module it keeps the height that wrapped text
    needed at first, and prints later text over its neighbours.
    """

    def __init__(self, layout: qt.QVBoxLayout, sections: Sequence[Section], turned: Callable[[], None]) -> None:
        self._sections, self._turned = sections, turned
        self._titles = list(dict.fromkeys(each.tab for each in sections if each.tab))
        self._pinned: Section | None = None
        self._inProgress: list[Section] = []
        self._notice = qt.QLabel(_("For research only. Not a medical device."))
        self._notice.minimumHeight = sections[0].status.progressRow.sizeHint.height()  # Nothing moves during a job.
        self._frame, self._head = layout, qt.QVBoxLayout()
        self._head.setContentsMargins(MARGIN, 0, MARGIN, 0)
        layout.addLayout(self._head)
        top, notices = qt.QHBoxLayout(), qt.QVBoxLayout()
        self._head.addLayout(top)
        top.addLayout(notices, 1)
        top.spacing = 0
        notices.addWidget(self._notice)
        for each in sections:
            notices.addWidget(each.status.progressRow)
            each.status.progressRow.visible = False
        self.bar, self.area, self.page = qt.QTabBar(), qt.QScrollArea(), qt.QWidget()
        self._pageLayout = qt.QVBoxLayout(self.page)
        self._pageLayout.setContentsMargins(MARGIN, MARGIN, MARGIN, 0)
        self._boxes: dict[Section, qt.QWidget] = {}
        for each in sections:
            isFirst = not each.tab or all(other.tab != each.tab for other in self._boxes)
            self._boxes[each] = each.content if isFirst else self._foldable(each)
            (self._pageLayout if each.tab else self._head).addWidget(self._boxes[each])
        self._pageLayout.addStretch(1)
        self.area.setWidget(self.page)
        self.area.widgetResizable = True
        self.area.setMinimumSize(*LEAST_PAGE_SIZE)
        self.area.setFrameShape(qt.QFrame.NoFrame)
        self.area.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Ignored)
        holder = qt.QWidget()  # A style sheet cuts the widget's parent off from the theme, so that is not the panel.
        qt.QVBoxLayout(holder).setContentsMargins(0, 0, 0, 0)
        holder.layout().addWidget(self.bar)
        layout.addWidget(holder)
        self._styleBar()
        slicer.app.connect("paletteChanged(QPalette)", self._styleBar)
        layout.addWidget(self.area, 1)
        self.sideButtons = {each.tab: self._sideButton(each) for each in sections if not each.isStep}
        for title in self._titles:
            self.bar.setTabVisible(self.bar.addTab(title), title not in self.sideButtons)
        for button in self.sideButtons.values():
            top.addWidget(button)
        self._showPage()
        self.bar.connect("currentChanged(int)", self._onTurned)

    def cleanup(self) -> None:
        slicer.app.disconnect("paletteChanged(QPalette)", self._styleBar)

    def isOpen(self, section: Section) -> bool:
        box = self._boxes[section]
        return self._isOnPage(section) and (box is section.content or not box.collapsed)

    def open(self, section: Section) -> None:
        if self._boxes[section] is not section.content:
            self._boxes[section].collapsed = False
        if not self._isOnPage(section):
            self.bar.currentIndex = self._titles.index(section.tab)

    def pin(self, section: Section | None) -> None:
        """Keep a section above the tabs, whichever is chosen. None puts it back, as the last of its tab."""
        if self._pinned is not None:
            self._pageLayout.insertWidget(self._pageLayout.count() - 1, self._boxes[self._pinned])
        if section is not None:
            self._head.addWidget(self._boxes[section])
        self._pinned = section
        self._showPage()

    def showProgress(self) -> None:
        """A job's progress takes the place of the notice, so that it shows on every tab."""
        jobs = [each for each in self._sections if each.status.running]
        shown = jobs or [each for each in self._sections if each.status.runningAside][:1]
        if shown != self._inProgress:
            self._inProgress, self._notice.visible = shown, not shown
            for each in self._sections:
                each.status.progressRow.visible = each in shown
            if shown:  # The job may be long in coming to its first report.
                self._frame.activate()
                self._frame.parentWidget().repaint()

    def _styleBar(self) -> None:
        self.bar.styleSheet = ""  # or the bar would keep the colours of the last theme
        self.bar.styleSheet = TAB_STYLE

    def _sideButton(self, section: Section) -> qt.QToolButton:
        """It stands for a hidden tab, since one row of all the tabs would widen the panel."""
        button = qt.QToolButton()
        button.text, button.checkable, button.autoRaise = section.tab, True, True
        button.connect("clicked()", lambda: self.open(section))
        button.connect("clicked()", self._showPage)  # A second click would let the button up.
        return button

    def _foldable(self, section: Section) -> qt.QWidget:
        box = ctk.ctkCollapsibleButton()
        box.text = section.title
        box.setSizePolicy(qt.QSizePolicy.Preferred, box.sizePolicy.verticalPolicy())
        inside = qt.QVBoxLayout(box)
        inside.setContentsMargins(0, MARGIN, 0, 0)
        inside.addWidget(section.content)
        box.connect("contentsCollapsed(bool)", self._turned)
        return box

    def _isOnPage(self, section: Section) -> bool:
        return section is self._pinned or section.tab in ("", self._titles[self.bar.currentIndex])

    def _showPage(self) -> None:
        for section in sorted(self._sections, key=self._isOnPage):  # Hiding comes first, or the page would grow.
            self._boxes[section].visible = self._isOnPage(section)
        for title, button in self.sideButtons.items():
            button.checked = title == self._titles[self.bar.currentIndex]

    def _onTurned(self) -> None:
        self._showPage()
        self.area.verticalScrollBar().value = 0
        self._turned()
