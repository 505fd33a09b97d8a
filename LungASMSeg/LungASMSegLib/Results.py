"""Taking an Apply back: the first one of any image, and each later one of a radiograph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import slicer
from slicer.i18n import tr as _

from lungseg.export.findings import AlgorithmType, Segment
from lungseg.mrml import edits, segments
from lungseg.mrml.labelmaps import Labelmap
from lungseg.mrml.records import RADIOGRAPH_NODES, RadiographRecord
from lungseg.mrml.scene import Segmentation, all_or_nothing, remove_nodes
from lungseg.mrml.undo import Step


@dataclass(frozen=True)
class BeforeApply:
    """A radiograph's result as it was computed. Edits are carried back as they were carried on."""

    hadNode: bool
    record: RadiographRecord | None
    masks: dict[str, tuple[str | None, AlgorithmType] | None]

    @classmethod
    def of(cls, node: Segmentation | None, kinds: Sequence[str]) -> "BeforeApply":
        ids = segments.segment_ids(node) if node else {}
        masks = {
            kind: (edits.encoded_result(node, kind), segments.algorithm_type(node, ids[kind])) if kind in ids else None
            for kind in kinds
        }
        return cls(node is not None, RADIOGRAPH_NODES.of(node), masks)

    def step(
        self, node: Segmentation, roles: Sequence[str], hasPoints: Callable[[], bool], restored: Callable[[Any], None]
    ) -> Step:
        """Return the way back from the result that is now in ``node``.

        Parameters
        ----------
        roles
            Of the nodes that belong to the result.
        hasPoints
            Whether the user has placed or dragged points.
        restored
            Brings those nodes up to date once the earlier segments and record are back. It gets the undone record.
        """
        if self.record is not None:
            return Step(node, _("Apply"), lambda: self._restore(node, restored))
        return removal(node, self.hadNode, RADIOGRAPH_NODES.attribute, list(self.masks), roles, hasPoints)

    def _restore(self, node: Segmentation, restored: Callable[[Any], None]) -> None:
        earlier: dict[str, Segment | None] = {kind: None for kind, saved in self.masks.items() if saved is None}
        for kind, saved in self.masks.items():
            if saved and (labelmap := Labelmap.decoded(saved[0], node)):  # else Apply has left the segment alone
                mask = labelmap.to_mask(node)
                earlier[kind] = None if mask is None else Segment(kind, mask, algorithm_type=saved[1])
        undone = RADIOGRAPH_NODES.of(node)
        with all_or_nothing(node):
            segments.write_segments(node, earlier)
            if self.record is not None:
                self.record.storeIn(node)
            restored(undone)


def removal(
    node: Segmentation,
    hadNode: bool,
    attribute: str,
    kinds: Sequence[str],
    roles: Sequence[str],
    hasPoints: Callable[[], bool],
) -> Step:
    """Return the way back from a first result. Segments that the user has added stay, and the node with them."""

    def question() -> str:
        ids = {kind: each for kind, each in segments.segment_ids(node).items() if kind in kinds}
        hasWork = hasPoints() or any(segments.is_edited(node, ids[e]) or edits.were_carried(node, e) for e in ids)
        return _("Undo removes this result, with your edits and points. Go on?") if hasWork else ""

    def remove() -> None:
        segments.write_segments(node, dict.fromkeys(kinds), keep_edits=False)
        node.RemoveAttribute(attribute)
        remove_nodes(map(node.GetNodeReference, roles))
        if not hadNode and node.GetSegmentation().GetNumberOfSegments() == 0:
            slicer.mrmlScene.RemoveNode(node)

    return Step(node, _("Apply"), remove, question)
