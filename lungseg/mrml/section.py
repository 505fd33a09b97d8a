"""One section of a module's panel."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Protocol, TypeVar

import qt
import slicer
from slicer.i18n import tr as _

from lungseg.errors import Cancelled, InputError
from lungseg.export.findings import Findings
from lungseg.mrml.child import ChildProcess, Outcome
from lungseg.mrml.meshes import Pointer
from lungseg.mrml.points import PlaceButton
from lungseg.mrml.scene import Observer, Volume, remove_nodes, single_shot
from lungseg.mrml.segments import build_surfaces
from lungseg.mrml.status import Status
from lungseg.mrml.study import SceneStudy, scene_study
from lungseg.progress import Progress

S = TypeVar("S", bound="Section")


class Panel(Protocol):
    """What a section needs of its module's widget."""

    parent: qt.QWidget
    logic: Any
    sections: list["Section"]
    tabs: Any
    busy: bool
    refreshing: object

    @property
    def isEntered(self) -> bool: ...
    @property
    def isSettled(self) -> bool: ...
    def holdingBack(self) -> AbstractContextManager[None]: ...
    def section(self, kind: type[S]) -> S: ...
    def resourcePath(self, name: str) -> str: ...
    def refresh(self) -> None: ...
    def catchUp(self) -> None: ...


class Section:
    """Subclasses set the attributes below, connect their widgets in ``setup`` and update them in ``refresh``.

    ``ui`` and ``content`` are the section's own. Other sections use its methods and properties.
    """

    title = ""
    tab = ""
    """The title of its tab. A section without one stands above the tabs."""
    isStep = True
    """Whether the tab that it begins is a step of the work on a scan. The others have buttons in the top row."""
    uiFile = ""
    """Relative to the module's Resources, or absolute. ``status`` goes into its ``statusLayout``, or else below it."""
    parameters: Mapping[str, str] = {}
    """The widgets whose values are saved with the scene: key in the parameter node -> name in the .ui file."""
    errorDialogs = True
    """Whether bad input gets a dialog besides the status. Turn it off for jobs that start without a button."""
    isAboutScan = True
    """Whether what it says ends with the choice of another scan."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.logic = panel, panel.logic
        self.scan: Any = next(iter(panel.sections), self)
        """The panel's ``VolumeSection``."""
        self.content = content = slicer.util.loadUI(panel.resourcePath(self.uiFile))
        self.ui = slicer.util.childWidgetVariables(content)
        for layout in content.findChildren(qt.QLayout):  # an empty layout is false, so Slicer has left it out
            if layout.objectName:
                setattr(self.ui, layout.objectName, layout)
        self.status = Status(getattr(self.ui, "statusLayout", content.layout()))
        self.status.cancelButton.connect("clicked()", self.cancel)
        self.placeButtons: list[PlaceButton] = []
        """They stop placing when the user leaves the module."""
        self.ownNodes: list[slicer.vtkMRMLNode] = []
        """They leave the scene with the panel."""
        self._cancelled = False
        self._child: ChildProcess | None = None
        self._observers: dict[Callable[..., None], Observer] = {}
        self._pointers: list[Pointer] = []
        self._lackSurfaces: set[str] = set()
        self._toolTips: dict[str, str] = {}
        self._timers: dict[Callable[[], object], qt.QTimer] = {}
        for widget in vars(self.ui).values():
            if widget.className() == "ctkCollapsibleButton":  # it would take the width of its text, unwrapped
                widget.setSizePolicy(qt.QSizePolicy.Preferred, widget.sizePolicy.verticalPolicy())
            if hasattr(widget, "setMRMLScene"):
                widget.setMRMLScene(slicer.mrmlScene)

    def setup(self) -> None:
        """Connect the widgets. The values that they have afterwards are the defaults of ``parameters``."""

    def refresh(self) -> None:
        """Bring the widgets up to date. Called after every change of a parameter, the scene's nodes or a job."""

    def scanChanged(self) -> None:
        """Another scan, or none, has been chosen. ``refresh`` follows."""
        if self.isAboutScan and not self.status.running:
            self.status.say("")

    def results(self) -> Mapping[str, Callable[[], Findings]]:
        """What the export section can save from this one, by name."""
        return {}

    def startOn(self, volume: Volume) -> None:
        """The user has asked for the module's main job on ``volume``, in the Data module."""

    def enter(self) -> None:
        """The user has come to this module."""

    def exit(self) -> None:
        """The user has gone to another module."""
        for button in self.placeButtons:
            button.stop()

    def sceneClosing(self) -> None:
        """Stop whatever works on the scene. A child process works on files, and goes on."""
        self._cancelled = True
        self._lackSurfaces.clear()
        for timer in self._timers.values():
            timer.stop()
        if not self.status.running:
            self.status.say("")

    def cleanup(self) -> None:
        self.sceneClosing()
        for observer in self._observers.values():
            observer.watch()
        if self._child is not None:
            self._child.abandon()
        for button in self.placeButtons:
            button.cleanup()
        remove_nodes([*self.ownNodes, *(each.model for each in self._pointers)])

    @property
    def volume(self) -> Volume | None:
        """The scan that every tab works on."""
        return self.scan.ui.inputSelector.currentNode()

    @property
    def scene(self) -> SceneStudy:
        """The study of that scan, for a job that cannot start without one."""
        return scene_study(self.volume)

    @property
    def isOpen(self) -> bool:
        """Whether its tab is the current one, and it is not folded. Each change of that is followed by ``refresh``."""
        return self.panel.tabs.isOpen(self)

    def open(self) -> None:
        self.panel.tabs.open(self)

    def observe(self, handler: Callable[..., None], sources: Iterable[tuple[slicer.vtkMRMLNode, int]]) -> None:
        """Call ``handler`` for each (node, event), in place of those that it was called for until now."""
        self._observers.setdefault(handler, Observer(handler)).watchEach(sources)

    def pointer(self, name: str, rgb: Sequence[float], opacity: float | None, isInSlices: bool = True) -> Pointer:
        """Return a ``Pointer`` that leaves the scene with the panel."""
        self._pointers.append(Pointer(name, rgb, opacity, isInSlices))
        return self._pointers[-1]

    def enable(self, button: qt.QWidget, obstacle: str = "", *, hint: bool = False) -> None:
        """Enable ``button``, or disable it and say why in its tooltip; with ``hint``, in the status as well."""
        if hint:
            self.status.hint(obstacle)
        if self.panel.busy or self.status.running:
            obstacle = _("Wait for the running job, or cancel it.")
        toolTip = self._toolTips.setdefault(button.name, button.toolTip)
        button.enabled, button.toolTip = not obstacle, obstacle or toolTip

    def later(self, action: Callable[[], object], delayMs: int = 100) -> None:
        """Call the method ``action`` once the views are drawn. Asking again in the meantime only puts it off."""
        if action not in self._timers:
            self._timers[action] = single_shot(action)
        self._timers[action].start(delayMs)

    def isDue(self, action: Callable[[], object]) -> bool:
        """Tell whether ``later`` has yet to call ``action``."""
        return action in self._timers and self._timers[action].active

    @property
    def idle(self) -> bool:
        isWorking = self.status.running or self.status.runningAside
        return not isWorking and not any(timer.active for timer in self._timers.values())

    def run(self, job: Callable[[Progress], object]) -> None:
        """Call ``job(progress)`` with a progress bar and Cancel, and show its error if it has one.

        The job reports its result with ``status.say``. It should call ``progress`` only before it changes the scene.
        """
        if self.panel.busy:
            return
        with _keeping_focus(self.panel.parent):
            self._cancelled, self.panel.busy = False, True
            self.status.start()
            self.panel.refresh()
            try:
                with slicer.util.tryWithErrorDisplay(_("Something went wrong. The scene is as it was.")):
                    self.attempt(lambda: job(self._progress))
            finally:
                self.panel.busy = False
                if self._child is None:  # the job may have started one
                    self.status.stop()
                self.panel.tabs.showProgress()
                self.panel.catchUp()

    def runAside(self, job: Callable[[Progress], object]) -> bool:
        """Do work that the user has not asked for, with a progress bar and Cancel, and tell whether it has ended.

        The user can act at each report of progress, so ``job`` must check afterwards that its result is still wanted.
        """
        self._cancelled = False
        with self.showingBar("", cancellable=True), suppress(Cancelled):
            job(self._progress)
            return True
        return False

    @contextmanager
    def showingBar(self, step: str, *, cancellable: bool = False) -> Iterator[None]:
        """Show the progress bar, and handle no event. A short job can thus be done in the middle of a refresh."""
        was, self.status.runningAside, self.status.cancelButton.enabled = self.status.runningAside, True, cancellable
        self.status.progress(0.0, step)
        self.panel.tabs.showProgress()
        try:
            yield
        finally:
            self.status.runningAside = was
            self.panel.tabs.showProgress()

    @property
    def mayRunAside(self) -> bool:
        """Whether nothing else runs, which work that can wait should ask first."""
        return not (self.panel.busy or any(each.status.runningAside for each in self.panel.sections))

    def buildSurfacesSoon(self, node: slicer.vtkMRMLSegmentationNode | None) -> None:
        """Show a segmentation in 3D once the slices have been drawn."""
        if node is not None:
            self._lackSurfaces.add(node.GetID())
            self.later(self._buildSurfaces)

    def _buildSurfaces(self) -> None:
        if self._lackSurfaces and self.mayRunAside and (node := slicer.mrmlScene.GetNodeByID(self._lackSurfaces.pop())):
            self.runAside(partial(build_surfaces, node))
        if self._lackSurfaces:
            self.later(self._buildSurfaces)

    def runChild(
        self,
        arguments: Sequence[str],
        finished: Callable[[Outcome], object] = lambda outcome: None,
        resources: ExitStack | None = None,
    ) -> None:
        """Start ``lungseg ARGUMENTS`` in a child process, with a progress bar and Cancel.

        However it ends, ``finished`` is called and then ``resources`` are closed.
        """

        def end(outcome: Outcome) -> None:
            self._child = None
            self.status.stop()
            self.panel.refresh()  # An error dialog would stand before sections that still wait for the job.
            self._report(outcome)
            try:
                self.attempt(lambda: finished(outcome))
            finally:
                self.panel.refresh()

        self._child = ChildProcess(arguments, self.status.progress, end, resources or ExitStack())
        self.status.start()
        self.panel.refresh()

    def cancel(self) -> None:
        self._cancelled = True
        self.status.cancelButton.enabled = False
        if self._child is not None:
            self._child.cancel()

    def attempt(self, action: Callable[[], object]) -> None:
        """Call a quick ``action``, and show a message if its input is bad or has been deleted."""
        try:
            action()
        except Cancelled as cause:
            self.status.say(str(cause) or _("Cancelled. Nothing was changed."))
        except InputError as error:
            self.status.stop()
            self._fail(str(error))

    def _progress(self, fraction: float, step: str) -> None:
        self.status.progress(fraction, step)
        slicer.app.processEvents()
        if self._cancelled:
            raise Cancelled

    def _report(self, outcome: Outcome) -> None:
        if outcome.cancelled:
            self.status.say(_("Cancelled."))
        elif outcome.finished:
            self.status.say(" ".join(outcome.messages), outcome.warnings)
        else:
            logging.error("\n".join(outcome.other_output))
            unexplained = _("The job stopped with exit code {code}. Slicer's error log has its output.")
            self._fail(" ".join(outcome.errors) or unexplained.format(code=outcome.exit_code), outcome.warnings)

    def _fail(self, message: str, warnings: Sequence[str] = ()) -> None:
        self.status.fail(message, warnings)
        if self.errorDialogs:
            slicer.util.errorDisplay(message, textFormat=qt.Qt.PlainText)
        else:
            self.open()


@contextmanager
def _keeping_focus(panel: qt.QWidget) -> Iterator[None]:
    """Qt passes the focus on from a widget that is disabled, and Slicer's panel would scroll to wherever it lands."""
    focused = qt.QApplication.focusWidget()
    is_ours = focused is not None and panel.isAncestorOf(focused)
    if is_ours:
        focused.clearFocus()
    yield
    if is_ours and focused.enabled and qt.QApplication.focusWidget() is None:
        focused.setFocus()
