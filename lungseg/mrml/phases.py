"""The phases of a 4D CT in the scene: taking them from volumes, and laying one over the CT."""

from collections.abc import Iterator, Sequence
from functools import partial

import SimpleITK as sitk
import slicer
import vtk
from slicer.i18n import tr as _

from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.mask_geometry import around
from lungseg.imaging.read import Scan
from lungseg.imaging.visit import with_header
from lungseg.mrml import earlier_scan, own_scan
from lungseg.mrml.images import fill_volume, image_from_volume
from lungseg.mrml.meshes import Pointer, outline_mesh
from lungseg.mrml.scene import Volume, add_node, present, remove_nodes, unsaved
from lungseg.planning.phases import Phase, percent_in
from lungseg.progress import Progress
from lungseg.study.parts.targets import gross_masks
from lungseg.study.state import Snapshot
from lungseg.study.tumours import tumours_digest

SHOWN_AROUND_MM = 70.0
"""This holds all that the registration looks at."""
GTV_RGB = (1.0, 0.2, 0.2)


def phases_in(volumes: Sequence[Volume]) -> Iterator[Phase]:
    """Yield each volume, or all frames of the sequence that it shows."""
    browsers = slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode")
    for volume in volumes:
        sequence = next(filter(None, (each.GetSequenceNode(volume) for each in browsers)), None)
        frames = map(sequence.GetNthDataNode, range(sequence.GetNumberOfDataNodes())) if sequence else [volume]
        yield from (Phase(partial(_read, each, volume), percent_in(each.GetName() or "")) for each in frames)


def _read(frame: Volume, volume: Volume) -> Scan:
    return Scan(with_header(image_from_volume(frame), earlier_scan.header_of(volume)), ())


class PhaseViewer:
    """Shows the surroundings of the tumours in the views' foreground, so that the CT and its results stay on view.

    Only that part of each phase is kept, and no scene saves it.
    """

    def __init__(self) -> None:
        self._outline = Pointer(_("GTV in this phase"), GTV_RGB, None)
        self._node: Volume | None = None
        self._foregrounds: dict[slicer.vtkMRMLSliceCompositeNode, tuple[str | None, float]] = {}
        self._meshes: tuple[object, list[vtk.vtkPolyData]] = (None, [])

    @staticmethod
    def keeping(
        phases: Sequence[Phase], grid: Grid, tumours: Sequence[BoxMask], parts: list[sitk.Image]
    ) -> list[Phase]:
        """Return the same phases, each of which adds its part around the tumours to ``parts`` when it is read."""
        shown = grid.cropped(around(BoxMask.union(tumours).box, grid, SHOWN_AROUND_MM))

        def read(phase: Phase) -> Scan:
            scan = phase.read()
            if scan.image.GetDimension() == 3:
                parts.append(shown.to_image(shown.read(scan.image)))
            return scan

        return [Phase(partial(read, each.near(shown.corners_lps)), each.name) for each in phases]

    def isPrepared(self, study: Snapshot) -> bool:
        return self._meshes[0] == _basis(study)

    def prepare(self, study: Snapshot, progress: Progress) -> None:
        """Carry the GTV into every phase, so that stepping through them has no pause."""
        breathing, grid, meshes = study.state.breathing, Grid.of(study.image), []
        assert breathing is not None
        masks = gross_masks(study.state, grid).values()
        tracks = [(each, track) for each in masks if (track := breathing.track_of(each, grid))]
        for phase in range(len(breathing.phases)):
            progress(phase / len(breathing.phases), _("Drawing the GTV in each phase"))
            carried = [track.carried(each, grid, phase) for each, track in tracks]
            meshes.append(outline_mesh(BoxMask.union(carried).to_image(grid)) if carried else vtk.vtkPolyData())
        self._meshes = _basis(study), meshes

    def show(self, volume: Volume, phase: int, name: str, part: sitk.Image | None) -> None:
        """Show the prepared GTV of a phase, on that phase's ``part`` if it is at hand."""
        self._outline.show(volume, self._meshes[1][phase])
        if part is None:
            return
        self._node = present(self._node) or unsaved(add_node("vtkMRMLScalarVolumeNode", name, is_listed=False))
        self._node.SetName(name)  # The corner of each view shows it, followed by its opacity in per cent.
        display, own = self._node.GetDisplayNode(), volume.GetDisplayNode()
        display.SetAutoWindowLevel(False)
        display.SetWindowLevel(own.GetWindow(), own.GetLevel())
        fill_volume(self._node, part)
        for layers in filter(None, map(own_scan.layers_of, own_scan.own_slice_views())):
            self._foregrounds.setdefault(layers, (layers.GetForegroundVolumeID(), layers.GetForegroundOpacity()))
            with slicer.util.NodeModify(layers):
                layers.SetForegroundVolumeID(self._node.GetID())
                layers.SetForegroundOpacity(1.0)

    def hide(self) -> None:
        """Give the views back the foreground that they had."""
        self._outline.hide()
        while self._foregrounds:
            layers, (volume_id, opacity) = self._foregrounds.popitem()
            layers.SetForegroundVolumeID(volume_id)
            layers.SetForegroundOpacity(opacity)

    def remove(self) -> None:
        self.hide()
        self._outline.remove()
        remove_nodes([self._node])
        self._node, self._meshes = None, (None, [])


def _basis(study: Snapshot) -> object:
    return study.state.breathing and study.state.breathing.digest, tumours_digest(study.state)
