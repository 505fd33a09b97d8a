"""The lungs that a scene holds for a CT, whether LungASMSeg, the user or another program made them."""

from dataclasses import replace
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from lungseg.ct.from_labels import lungs_from_labels
from lungseg.ct.result import LUNG_KEYS, NETWORK_AND_SHAPE_MODEL, SHAPE_MODEL, THRESHOLD_ONLY, LungResult, Piece
from lungseg.ct.settings import LungSettings
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid, Point, as_point
from lungseg.imaging.label_names import meaning_of
from lungseg.imaging.labels import Labels, Structure
from lungseg.mrml import segments
from lungseg.mrml.images import RAS_TO_LPS
from lungseg.mrml.organs import OrganNodes, OrganRecord
from lungseg.mrml.points import GREEN, RED, place_points, point_list_of, points_lps
from lungseg.mrml.records import into_world
from lungseg.mrml.scene import Segmentation, Volume, segmentations
from lungseg.mrml.tags import segments_of
from lungseg.study.parts.lungs import LUNGS
from lungseg.study.records import from_json
from lungseg.study.state import Snapshot, StudyState

CHOSEN_LUNGS = "LungSeg.ChosenLungs"
"""The role under which a CT refers to the segmentation that the user chose as its lungs."""
ROLES = LUNG_POINTS, NOT_LUNG_POINTS = "LungSeg.LungPoints", "LungSeg.NotLungPoints"
"""Under these a lung segmentation refers to its lists."""


class LungNodes(OrganNodes):
    """Beside its own nodes it reads any segmentation whose segments are named or coded as lungs or lobes."""

    def node_of(self, volume: Volume) -> Segmentation | None:
        """Return the segmentation that the user chose, or else the CT's newest one that holds lungs.

        One that was loaded from a file names no CT, so it counts only while the scene has no other.
        """
        volumes = slicer.util.getNodesByClass("vtkMRMLVolumeNode")
        sources = (volume, None) if sum(e.GetClassName() == volume.GetClassName() for e in volumes) == 1 else (volume,)
        own = (node for node in reversed(segmentations()) if segments.source_volume(node) in sources)
        return volume.GetNodeReference(CHOSEN_LUNGS) or next((e for e in own if self._is_own(e) or _named_ids(e)), None)

    def segment_ids(self, node: Segmentation) -> list[str]:
        if self._is_own(node):
            return super().segment_ids(node)
        return list(_named_ids(node) or segments_of(node))

    def stamp(self, node: Segmentation | None) -> object:
        others = self.segment_ids(node) if node and not self._is_own(node) else ()
        return node and (super().stamp(node), [node.GetSegmentation().GetSegment(each).GetName() for each in others])

    def read(self, node: Segmentation | None, study: Snapshot) -> StudyState:
        if node is None or self._is_own(node):
            return super().read(node, study)
        grid, structures = Grid.of(study.image), []
        for value, segment_id in enumerate(self.segment_ids(node), 1):
            segment = node.GetSegmentation().GetSegment(segment_id)
            if (mask := segments.read_mask(node, segment_id)) is not None:
                structures.append(Structure(value, BoxMask.of(mask, grid), segment.GetName(), _codes(segment)))
        return LUNGS.adopted(study, lungs_from_labels(study.image, Labels(tuple(structures), grid)), {})

    def described(self, node: Segmentation) -> LungResult:
        volume, record = self.origin(node)
        if record.ijk_to_ras:
            return super().described(node)
        pieces = into_world(record.result, volume, tuple(RAS_TO_LPS.ravel())).pieces  # See ``of_version_1``.
        return replace(record.result, pieces=pieces)

    def moved(self, result: LungResult) -> LungResult:
        return replace(result, surface=None)

    def of_version_1(self, old: Any) -> OrganRecord:
        """It held the points in the world, and the pieces' centres as voxel indices, which ``described`` places."""
        fitted = NETWORK_AND_SHAPE_MODEL if old["settings"].get("use_network") else SHAPE_MODEL
        pieces = tuple(
            replace(piece, centre_lps=as_point(ijk), is_added=piece.number > old["automaticPieces"])
            for stored_piece, ijk in zip(old.get("pieces", ()), old.get("pieceCentresIjk", ()), strict=True)
            for piece in [from_json(Piece, stored_piece)]
        )
        result = LungResult(
            Grid.isotropic((1, 1, 1), np.zeros(3), 1.0),
            {},
            THRESHOLD_ONLY if old["modelName"] == THRESHOLD_ONLY else fitted,
            old["modelName"],
            tuple(old["warnings"]),
            LungSettings(**old["settings"]),
            lung_points=tuple(map(as_point, old["lungPointsLps"])),
            not_lung_points=tuple(map(as_point, old["notLungPointsLps"])),
            pieces=pieces,
            added_ml=tuple(old.get("addedMl", ())),
            removed_ml=tuple(old.get("removedMl", ())),
        )
        hidden = {"masks": {"masses": old["masses"]}} if old.get("masses") else {}
        return OrganRecord(result, hidden, model_path=old["modelPath"])

    def _is_own(self, node: Segmentation) -> bool:
        return bool(self.of(node) and segments.segment_ids(node).keys() & LUNG_KEYS.values())


LUNG_NODES = LungNodes(LUNGS)
lungs_node = LUNG_NODES.node_of


def _named_ids(node: Segmentation) -> list[str]:
    """Return the IDs of the segments that others made, and that are named or coded as lungs or lobes."""
    others = segments.others_in(node).items()
    return [id_ for id_, each in others if meaning_of(each.GetName(), _codes(each)).organ in ("lung", "lobe")]


def _codes(segment: slicer.vtkSegment) -> frozenset[str]:
    """Return the codes of a segment's type and its modifier, which are the third and fourth fields of the entry."""
    return frozenset(each.split("^")[1] for each in segment.GetTerminology().split("~")[2:4] if "^" in each)


def point_list(lungs: Segmentation, role: str) -> slicer.vtkMRMLMarkupsNode:
    """Return the list of ``LUNG_POINTS`` or ``NOT_LUNG_POINTS``, made if need be."""
    name, colour = (_("{name}: lung"), GREEN) if role == LUNG_POINTS else (_("{name}: not lung"), RED)
    return point_list_of(lungs, role, name, colour)


def placed_points(lungs: Segmentation | None) -> list[list[Point]]:
    return [points_lps(lungs and lungs.GetNodeReference(role)) for role in ROLES]


def show_lung_points(lungs: Segmentation) -> None:
    """Put the points that the segments honour into the lists, so that a further point is added to them."""
    result = LUNG_NODES.described(lungs)
    for role, points in zip(ROLES, (result.lung_points, result.not_lung_points), strict=True):
        if points:
            place_points(point_list(lungs, role), points)


def has_points(lungs: Segmentation) -> bool:
    return any(placed_points(lungs))
