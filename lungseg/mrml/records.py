"""Records that are saved with a node. Their points are stored without the CT's parent transforms, so they follow it."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Generic, Self, TypeVar

import numpy as np
import slicer
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.imaging.grid import Point
from lungseg.mrml import segments
from lungseg.mrml.images import from_world, ijk_to_local, to_world
from lungseg.mrml.points import swap_ras_lps
from lungseg.mrml.scene import Segmentation, Volume
from lungseg.study.records import DAMAGE, from_json, to_json, with_points_moved

FORMAT_VERSION = 1

Stored = TypeVar("Stored")


def load_record(
    node: slicer.vtkMRMLNode | None,
    attribute: str,
    kind: type[Stored],
    version: int,
    migrations: Mapping[int, Callable[[Any], Stored]] | None = None,
) -> Stored | None:
    """Return a node's record, or None if it has none that this release can read. ``migrations`` read older ones."""
    try:
        stored = json.loads(node.GetAttribute(attribute) or "") if node else {}
        if stored["version"] == version:
            return from_json(kind, stored["record"])
        return (migrations or {})[stored["version"]](stored["record"])
    except DAMAGE:
        return None


def store_record(node: slicer.vtkMRMLNode, attribute: str, record: object, version: int) -> None:
    node.SetAttribute(attribute, json.dumps({"version": version, "record": to_json(record)}))


class RecordedNodes(Generic[Stored]):
    """The segmentation nodes that have one kind of record."""

    attribute: str

    def of(self, node: Segmentation | None) -> Stored | None:
        """Return the node's record, or None if it has none that this release can read."""
        raise NotImplementedError

    def origin(self, node: Segmentation) -> tuple[Volume, Stored]:
        """Return the volume that was segmented, and the record."""
        volume, record = segments.source_volume(node), self.of(node)
        if volume is None or record is None:
            message = _("{name} has no image and fit to work from. Press Apply first.")
            raise InputError(message.format(name=node.GetName()))
        return volume, record

    def nodes(self) -> list[Segmentation]:
        return [node for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if self.of(node)]

    def newestOf(self, volume: Volume | None) -> Segmentation | None:
        return next((e for e in reversed(self.nodes()) if volume and segments.source_volume(e) is volume), None)


@dataclass(frozen=True)
class RadiographRecord:
    """Its fields are JSON values."""

    modelPath: str | None
    settings: dict[str, Any]
    modelName: str = ""
    warnings: list[str] = field(default_factory=list)
    group: str = ""
    acrossAxis: int = 0
    tiltDegrees: float = 0.0
    inMillimetres: bool = False
    landmarks: list[list[float]] = field(default_factory=list)
    """Where the fit put the points of the landmark list, in that node's own coordinates."""
    moved: list[int] = field(default_factory=list)
    """The landmarks that the user dragged."""

    @classmethod
    def new(cls, model: str | os.PathLike[str] | None, settings: Any) -> Self:
        return cls(os.path.abspath(model) if model else None, asdict(settings))

    def storeIn(self, node: Segmentation) -> None:
        store_record(node, RADIOGRAPH_NODES.attribute, self, FORMAT_VERSION)


class _RadiographNodes(RecordedNodes[RadiographRecord]):
    attribute = "LungSeg.Radiograph"

    def of(self, node: Segmentation | None) -> RadiographRecord | None:
        return load_record(node, self.attribute, RadiographRecord, FORMAT_VERSION)


RADIOGRAPH_NODES = _RadiographNodes()


def own_matrix(volume: Volume) -> tuple[float, ...]:
    """Return the CT's own IJK-to-RAS matrix, which changes when a transform is hardened."""
    return tuple(ijk_to_local(volume).ravel().tolist())


def out_of_world(record: Stored, volume: Volume) -> Stored:
    """Return a record as it is stored, beside the CT's ``own_matrix``."""
    if volume.GetParentTransformNode() is None:
        return record
    transform = from_world(volume)
    return with_points_moved(record, lambda at: swap_ras_lps(transform.TransformPoint(swap_ras_lps(at))))


def into_world(record: Stored, volume: Volume, ijk_to_ras: tuple[float, ...]) -> Stored:
    """Return a stored record with its points where they now lie. ``ijk_to_ras`` is the matrix stored with it."""
    transform = to_world(volume)
    hardened = ijk_to_local(volume) @ np.linalg.inv(np.reshape(ijk_to_ras, (4, 4)))

    def move(point: Point) -> Point:
        return swap_ras_lps(transform.TransformPoint((hardened @ [*swap_ras_lps(point), 1])[:3]))

    is_unmoved = volume.GetParentTransformNode() is None and np.allclose(hardened, np.eye(4), rtol=0, atol=1e-9)
    return record if is_unmoved else with_points_moved(record, move)
