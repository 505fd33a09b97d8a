"""Records that are saved with a node. Their points are stored without the CT's parent transforms, so they follow it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, Generic, TypeVar

import numpy as np
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.imaging.grid import Point
from lungseg.mrml.images import from_world, ijk_to_local, times, to_world
from lungseg.mrml.points import swap_ras_lps
from lungseg.mrml.scene import Segmentation, Volume, segmentations
from lungseg.mrml.tags import source_volume
from lungseg.study.records import DAMAGE, from_json, to_json, with_points_moved

Stored = TypeVar("Stored")


class RecordedNodes(Generic[Stored]):
    """The segmentation nodes that have one kind of record in an attribute.

    ``readers`` turn the record of each version that this release knows into today's. The last version is written.
    """

    def __init__(self, attribute: str, readers: Mapping[int, Callable[[Any], Stored]]) -> None:
        self.attribute, self._readers = attribute, readers
        self._parsed = lru_cache(maxsize=16)(self._parse)  # A panel asks dozens of times in one refresh.

    def of(self, node: Segmentation | None) -> Stored | None:
        """Return the node's record, or None if it has none that this release can read."""
        return self._parsed(text) if (text := node and node.GetAttribute(self.attribute)) else None

    def store(self, node: Segmentation, record: Stored) -> None:
        node.SetAttribute(self.attribute, json.dumps({"version": max(self._readers), "record": to_json(record)}))

    def origin(self, node: Segmentation) -> tuple[Volume, Stored]:
        """Return the volume that was segmented, and the record."""
        volume, record = source_volume(node), self.of(node)
        if volume is None or record is None:
            message = _("{name} has no image and fit to work from. Press Apply first.")
            raise InputError(message.format(name=node.GetName()))
        return volume, record

    def nodes(self) -> list[Segmentation]:
        return list(filter(self.of, segmentations()))

    def node_of(self, volume: Volume | None) -> Segmentation | None:
        """Return the node that counts for a scan."""
        return self.newest_of(volume)

    def newest_of(self, volume: Volume | None) -> Segmentation | None:
        return next((each for each in reversed(self.nodes()) if volume and source_volume(each) is volume), None)

    def _parse(self, text: str) -> Stored | None:
        try:
            stored = json.loads(text)
            stored = {"version": 1, "record": None} if stored == 1 else stored  # Lobes were once only marked as such.
            return self._readers[stored["version"]](stored["record"])
        except DAMAGE:
            return None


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


RADIOGRAPH_NODES = RecordedNodes[RadiographRecord]("LungSeg.Radiograph", {1: partial(from_json, RadiographRecord)})


def out_of_world(record: Stored, volume: Volume) -> Stored:
    """Return a record as it is stored, beside the CT's ``own_matrix``."""
    if volume.GetParentTransformNode() is None:
        return record
    transform = from_world(volume)
    return with_points_moved(record, lambda at: swap_ras_lps(transform.TransformPoint(swap_ras_lps(at))))


def into_world(record: Stored, volume: Volume, ijk_to_ras: tuple[float, ...]) -> Stored:
    """Return a stored record with its points where they now lie. ``ijk_to_ras`` is the matrix stored with it."""
    transform, hardened = to_world(volume), ijk_to_local(volume) @ np.linalg.inv(np.reshape(ijk_to_ras, (4, 4)))

    def move(point: Point) -> Point:
        return swap_ras_lps(transform.TransformPoint(times(hardened, swap_ras_lps(point))))

    is_unmoved = volume.GetParentTransformNode() is None and np.allclose(hardened, np.eye(4), rtol=0, atol=1e-9)
    return record if is_unmoved else with_points_moved(record, move)
