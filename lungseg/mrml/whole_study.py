"""Jobs on a CT's whole study in the scene: completing it, showing its organs, and taking it out for a file."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import slicer
from slicer.i18n import tr as _

from lungseg.airways.path import AirwayPath
from lungseg.errors import InputError
from lungseg.export.curves import PATH_COLOUR
from lungseg.export.findings import Findings
from lungseg.export.study import study_findings
from lungseg.mrml import segments, views
from lungseg.mrml.images import volume_from_image
from lungseg.mrml.lobes import SceneLobes
from lungseg.mrml.lungs import show_lung_points
from lungseg.mrml.own_segments import segmentations_of, with_added_segments
from lungseg.mrml.points import new_line, place_points
from lungseg.mrml.scene import Segmentation, Volume, all_or_nothing, link_part, references, remove_nodes, rename
from lungseg.mrml.study import ORGAN_NODES, SceneStudy, scene_study
from lungseg.nodules.detection.result import DEFAULT_SENSITIVITY
from lungseg.progress import Progress, span
from lungseg.study.part import OrganPart
from lungseg.study.parts import AIRWAYS, LOBES, LUNGS, OWN_SEGMENTS, VESSELS
from lungseg.study.records import to_json
from lungseg.study.state import LesionRecord, StudyState
from lungseg.study.study import Study
from lungseg.study.undo import for_undo

_PARTS_OF_A_RESULT = [
    f"vtkMRML{e}Node" for e in ("Display", "Storage", "Markups", "Table", "Model", "PlotChart", "PlotSeries")
]
_PATH_ROLE = "LungSeg.Path.{key}"
# The airways must be solid to fly through, and a tumour must show through the vessels.
_OPACITIES_3D = {AIRWAYS: 1.0, VESSELS: 0.25}


def complete(
    scene: SceneStudy, sensitivity: float = DEFAULT_SENSITIVITY, *, search: bool, progress: Progress | None = None
) -> list[str]:
    """Compute what the study lacks, and return why it has no lungs, as in a crop that keeps its lesions."""
    if (lobes := SceneLobes(scene.volume)).node is not None:
        lobes.update(span(progress, 0.0, 0.3))  # They hold the user's points and painting.
        progress = span(progress, 0.3)
    try:
        scene.compute(lambda study, report: study.complete(sensitivity, search=search, progress=report), progress)
        return []
    except InputError as error:
        if not scene.nodules():
            raise
        return [str(error)]


def plan(scene: SceneStudy, progress: Progress | None = None) -> None:
    """Compute the organs at risk and the targets. A crop has no lungs, and so only its targets."""
    has_nodules = bool(scene.nodules())

    def compute(study: Study, report: Progress) -> None:
        try:
            study.plan(report)
        except InputError:
            if study.state.lungs or not has_nodules:
                raise
            study.ensure_targets()

    scene.compute(compute, progress)


def own_warnings(state: StudyState, part: OrganPart) -> list[str]:
    """Return an organ's warnings without those of the lungs, which stand elsewhere, and with those of its edits."""
    result, known = getattr(state, part.name), state.lungs.warnings if state.lungs else ()
    return [*(each for each in (result.warnings if result else ()) if each not in known), *part.edit_warnings(state)]


def whole_findings(scene: SceneStudy, warnings: Sequence[str] = ()) -> Findings:
    """Return all parts of the study as they are now, with the user's own segments."""
    return study_findings(with_added_segments(scene.current(), scene.volume), warnings=warnings)


def show_study(study: Study, name: str) -> Volume:
    """Add a study's CT to the scene, with all its parts ready to be corrected."""
    with all_or_nothing():
        volume = volume_from_image(study.image, name)
        scene = scene_study(volume)
        with scene.changing() as shown:
            shown.state = replace(study.state, own_segments=(), prior=None)
        show_organs(scene)
        for each in OWN_SEGMENTS.contribution(study.snapshot).segments:
            segments.add_own_segment(scene.node, each)
    return volume


def show_organs(scene: SceneStudy, parts: Iterable[OrganPart] = ORGAN_NODES) -> list[Segmentation]:
    """Make segmentations of the organs that were found out of sight, with their points, and return the new nodes."""
    state = scene.current().state
    found = [each for each in parts if (result := getattr(state, each.name)) and result.masks]
    unseen = [each for each in found if scene.nodeOf(each) is None]
    with all_or_nothing():
        nodes = {part: scene.show(part) for part in unseen}
        if LUNGS in nodes:
            show_lung_points(nodes[LUNGS])
        if LOBES in nodes:
            SceneLobes(scene.volume).showPoints()
    return list(nodes.values())


def shown_results(scene: SceneStudy) -> dict[Segmentation, str]:
    """Return the segmentations of a CT's organs, each with what its result was computed from."""
    held = ((nodes.node_of(scene.volume), nodes) for nodes in ORGAN_NODES.values())
    return {node: record.basis for node, nodes in held if node and (record := nodes.of(node))}


def reveal(nodes: Iterable[Segmentation]) -> None:
    """Draw these as outlines, since fills would hide the tumour and each other."""
    for node in nodes:
        node.SetDisplayVisibility(True)
        views.hide_fill(node)


def remove_study(volume: Volume) -> None:
    """Remove a CT with its segmentations, and the lines, tables and plots that belong to them."""
    SceneLobes(volume).hideOverlay()
    doomed = [*segmentations_of(volume), volume]
    for node in doomed:
        doomed += [each for each in references(node) if each not in doomed and any(map(each.IsA, _PARTS_OF_A_RESULT))]
    with slicer.util.RenderBlocker():
        remove_nodes(doomed)


def work_stamp(scene: SceneStudy) -> object:
    """Return a value that changes with each decision, entry or edit of the user's in this study."""
    shown = [
        (ORGAN_NODES[LUNGS].source(node), segment_id, segment.GetName(), segments.fingerprint(node, segment_id))
        for node in segmentations_of(scene.volume)
        for segment_id, segment in segments.segments_of(node).items()
    ]
    return to_json(for_undo(scene.record.state)), shown


def show_tree(scene: SceneStudy, part: OrganPart) -> Segmentation | None:
    """Show the airways or the vessels that the study holds, and return their node. An empty result has none."""
    node, result = scene.nodeOf(part), getattr(scene.current().state, part.name)
    if node is None and result and result.masks:
        node = scene.show(part)
        for segment_id in segments.segment_ids(node).values():
            node.GetDisplayNode().SetSegmentOpacity3D(segment_id, _OPACITIES_3D[part])
    if node is not None:
        node.SetDisplayVisibility(True)
    return node


def curve_to(scene: SceneStudy, key: str) -> slicer.vtkMRMLMarkupsCurveNode | None:
    return (airways := scene.nodeOf(AIRWAYS)) and airways.GetNodeReference(_PATH_ROLE.format(key=key))


def show_path(scene: SceneStudy, lesion: LesionRecord, path: AirwayPath) -> None:
    """Put a path into its lesion's curve, which keeps the camera positions that were saved along it."""
    airways, curve = show_tree(scene, AIRWAYS), curve_to(scene, lesion.key)
    name = _("{scan} path to {lesion}").format(scan=scene.volume.GetName(), lesion=lesion.name)
    with all_or_nothing(curve):
        curve = curve or new_line(name, [each / 255 for each in PATH_COLOUR], "vtkMRMLMarkupsCurveNode")
        rename(curve, name)
        curve.SetAndObserveTransformNodeID(scene.volume.GetTransformNodeID())
        place_points(curve, path.points_lps.tolist())
        curve.GetDisplayNode().SetOccludedVisibility(True)  # It lies inside the airways.
        curve.SetDisplayVisibility(True)
        link_part(airways, _PATH_ROLE.format(key=lesion.key), curve)
