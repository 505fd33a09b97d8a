"""The head of a panel, which names the scan that the views show and that every tab works on."""

import slicer
import vtk

from lungseg.mrml import own_scan, views
from lungseg.mrml.lungs import lungs_node
from lungseg.mrml.parameters import offered_nodes
from lungseg.mrml.scene import Volume
from lungseg.mrml.section import Section


class VolumeSection(Section):
    """Its .ui file has an ``inputSelector``. Choosing a scan shows it, and showing or loading a scan chooses it."""

    parameters = {"InputVolume": "inputSelector"}

    def setup(self) -> None:
        self._chosenId: str | None = None
        self._framed: set[bool] = set()

    def choose(self, volume: Volume) -> None:
        self.ui.inputSelector.setCurrentNode(volume)

    def show(self) -> None:
        """Put the chosen scan into the views."""
        raise NotImplementedError

    def preferred(self, onView: Volume) -> Volume:
        """Return the scan to choose when the views have turned to this one."""
        return onView

    def frameIn3d(self, lungs: slicer.vtkMRMLDisplayableNode | None = None) -> None:
        """Turn the 3D view to the scan, and again to its lungs once they are known. Then the view is the user's."""
        if self.volume is not None and not self._framed & {True, lungs is not None}:
            self._framed.add(lungs is not None)
            views.frame_in_3d(lungs or self.volume)

    def refresh(self) -> None:
        self.ui.inputSelector.enabled = not self.panel.busy
        self.observe(self._onViewsChanged, [(each, vtk.vtkCommand.ModifiedEvent) for each in own_scan.all_layers()])
        before, self._chosenId = self._chosenId, self.volume and self.volume.GetID()
        if self._chosenId != before:
            self._framed = set()
            if before is not None and self.panel.isEntered:
                self.later(self._turn, 0)
        self._onViewsChanged()
        own_scan.scan_watcher().update()

    def startOn(self, volume: Volume) -> None:
        self.choose(volume)

    def enter(self) -> None:
        self._followViews()

    def sceneClosing(self) -> None:
        super().sceneClosing()
        self._chosenId = None

    def _turn(self) -> None:
        if self.volume is not None:
            self.show()
            self.frameIn3d(lungs_node(self.volume))

    def _scansOnView(self) -> list[str]:
        shown = (view for view in own_scan.own_slice_views() if view.IsMappedInLayout())
        return [each for view in shown for each in own_scan.scans_in(view)]

    def _isAstray(self) -> bool:
        shown = self._scansOnView()
        return bool(self.panel.isEntered and not self.panel.busy and shown and self._chosenId not in shown)

    def _onViewsChanged(self, *_event: object) -> None:
        if self._isAstray() and not self.isDue(self._turn):
            self.later(self._followViews, 0)  # Slicer gives the views a new scan one after the other.

    def _followViews(self) -> None:
        if not self.panel.isSettled or self.isDue(self._turn) or not self._isAstray():
            return
        offered = offered_nodes(self.ui.inputSelector)
        if shown := next(filter(None, map(offered.get, self._scansOnView())), None):
            self.choose(self.preferred(shown))
            if self._isAstray():
                self.show()
                self.panel.refresh()
