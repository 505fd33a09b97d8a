"""A CT's lobes as a segmentation, with the points on their fissures, their density table and its overlay."""

import slicer
from slicer.i18n import tr as _

from lungseg.ct.density.thresholds import AERATION_CLASSES
from lungseg.ct.lobes.anatomy import FISSURE_SIDES, in_words
from lungseg.errors import InputError, NoLobesError
from lungseg.export.findings import Findings
from lungseg.export.study import study_findings
from lungseg.imaging.grid import Point
from lungseg.mrml.images import volume_from_image
from lungseg.mrml.own_segments import with_added_segments
from lungseg.mrml.points import are_same_points, place_points, point_list_of, points_lps
from lungseg.mrml.scene import Segmentation, Volume, add_node, all_or_nothing, link_part, remove_nodes, while_present
from lungseg.mrml.study import ORGAN_NODES, scene_study
from lungseg.mrml.tables import write_part_table
from lungseg.notices import has_code
from lungseg.progress import Progress
from lungseg.study.parts.density import DENSITY, aeration_of, density_row, region_name
from lungseg.study.parts.lobes import LOBES
from lungseg.study.study import Study

LOBE_NODES = ORGAN_NODES[LOBES]
TABLE, OVERLAY, OVERLAY_COLOURS = "LungSeg.DensityTable", "LungSeg.Aeration", "LungSeg.AerationColours"
POINT_ROLES = {name: f"LungSeg.FissurePoints.{name}" for name in FISSURE_SIDES}
POINT_COLOUR = (1.0, 0.9, 0.2)
_CLASS_RGB = (40, 90, 220), (120, 200, 170), (245, 190, 50), (215, 50, 50)
CLASS_COLOURS = dict(zip(AERATION_CLASSES, _CLASS_RGB, strict=True))
OVERLAY_OPACITY = 0.5


class SceneLobes:
    """What the scene shows of one CT's lobes beside their segments."""

    def __init__(self, volume: Volume) -> None:
        self.volume = volume
        self.notes: list[str] = []
        """What became of the user's edits, or why there are no lobes."""

    @property
    def node(self) -> Segmentation | None:
        return LOBE_NODES.node_of(self.volume)

    @property
    def basis(self) -> object:
        """What ``update`` would work from, as the study and the lists of points have it now."""
        state = scene_study(self.volume).current().state
        bases = [(each.basis(state), state.problems.get(each.name)) for each in (LOBES, DENSITY)]
        return bases, state.thresholds, self._newPoints()

    def pointList(self, fissure: str) -> slicer.vtkMRMLMarkupsNode:
        """Return the points that a fissure passes through, as a list that is made if need be."""
        if (node := self.node) is None:
            raise InputError(_("Find the lobes first."))
        name = _("{name}: {fissure} fissure").replace("{fissure}", in_words(fissure))
        return point_list_of(node, POINT_ROLES[fissure], name, POINT_COLOUR)

    def showPoints(self) -> None:
        """Put the points that the study came with into their lists."""
        for fissure, points in scene_study(self.volume).current().state.lobe_prompt.points.items():
            place_points(self.pointList(fissure), points)

    def update(self, progress: Progress | None = None) -> Study:
        """Find the lobes unless they still hold, measure the density, write both, and return the study."""
        scene, node, points = scene_study(self.volume), self.node, self._newPoints()

        def measure(study: Study, report: Progress) -> None:
            study.choose(fissure_points=points)
            for part in (LOBES, DENSITY):
                study.attempt(part, report)

        scene.requireLungs()
        scene.compute(measure, while_present(progress, node))
        study = scene.current()
        problem = study.state.problems.get(LOBES.name)
        if problem and not has_code([problem], NoLobesError.code):
            raise InputError(problem)
        if node is None or problem:
            node = scene.show(LOBES)
        self.notes = [*scene.notes, *filter(None, [problem])]
        rows = [{"segment": region_name(key), **density_row(study.density, key)} for key in study.density]
        write_part_table(node, TABLE, _("{name} lung density"), rows)
        if self.hasOverlay:
            self.showOverlay()
        return study

    def findings(self) -> Findings:
        """Return the whole study with its lobes as they are now, for ``lungseg.export.save.save``."""
        return study_findings(with_added_segments(self.update(), self.volume), label_lobes=True)

    @property
    def hasOverlay(self) -> bool:
        return bool((node := self.node) and node.GetNodeReference(OVERLAY))

    def showOverlay(self) -> None:
        """Put the aeration classes into the label layer of the slice views."""
        classes, node = aeration_of(scene_study(self.volume).current().snapshot), self.node
        self.hideOverlay()
        with all_or_nothing():
            name = _("{name} aeration").format(name=self.volume.GetName())
            overlay, colours = volume_from_image(classes, name, "vtkMRMLLabelMapVolumeNode"), _class_colours(name)
            overlay.GetDisplayNode().SetAndObserveColorNodeID(link_part(node, OVERLAY_COLOURS, colours).GetID())
            link_part(node, OVERLAY, overlay)
        slicer.util.setSliceViewerLayers(label=overlay, labelOpacity=OVERLAY_OPACITY)

    def hideOverlay(self) -> None:
        if node := self.node:
            remove_nodes(map(node.GetNodeReference, (OVERLAY, OVERLAY_COLOURS)))

    def _newPoints(self) -> dict[str, list[Point]] | None:
        """Return the points in the lists, or None if those are the study's."""
        node, known = self.node, scene_study(self.volume).record.state.lobe_prompt.points
        points = {name: points_lps(node and node.GetNodeReference(role)) for name, role in POINT_ROLES.items()}
        return None if all(are_same_points(each, known.get(name, ())) for name, each in points.items()) else points


def _class_colours(name: str) -> slicer.vtkMRMLColorTableNode:
    colours = add_node("vtkMRMLColorTableNode", _("{name} colours").format(name=name))
    colours.SetTypeToUser()
    colours.SetNumberOfColors(len(CLASS_COLOURS) + 1)
    colours.SetColor(0, _("Not measured"), 0, 0, 0, 0)
    for value, (kind, colour) in enumerate(CLASS_COLOURS.items(), 1):
        colours.SetColor(value, in_words(kind).capitalize(), *(channel / 255 for channel in colour), 1)
    return colours
