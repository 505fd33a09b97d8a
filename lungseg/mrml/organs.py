"""The adapter that carries any organ of a study, such as its lungs or lobes, to a segmentation node and back.

The segments hold the masks that the user can paint. The node's record holds the rest of the result.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import slicer
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.mrml import segments
from lungseg.mrml.images import own_matrix
from lungseg.mrml.labelmaps import Labelmap, has_stored_edits, store_edits, with_edits
from lungseg.mrml.records import RecordedNodes, into_world, out_of_world
from lungseg.mrml.scene import Segmentation, Volume
from lungseg.mrml.tags import segments_of
from lungseg.study.part import OrganPart, difference, with_edit
from lungseg.study.records import from_json
from lungseg.study.state import Edit, Snapshot, StudyState


@dataclass(frozen=True, eq=False)
class OrganRecord:
    result: Any = None
    """Without its masks. It is None if the scan can have none, or a release stored none."""
    hidden: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each field of the result that holds masks, those that are no segments, as ``Labelmap.encoded`` gives them."""
    keys: tuple[str, ...] = ()
    """Of the segments that were written."""
    edited: tuple[str, ...] = ()
    """The keys of the segments that had been edited when they were written, in voxels that are not known."""
    basis: str = ""
    model_path: str | None = None
    ijk_to_ras: tuple[float, ...] = ()

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.result.warnings if self.result else ()


class OrganNodes(RecordedNodes[OrganRecord]):
    """The segmentation nodes that hold one part, for any CT."""

    def __init__(self, part: OrganPart) -> None:
        super().__init__(f"LungSeg.{part.name.capitalize()}", {1: self.of_version_1, 2: self._of_version_2})
        self.part = part

    def described(self, node: Segmentation) -> Any:
        """Return the node's result without its masks, with its points where they now lie. This reads no voxel."""
        volume, record = self.origin(node)
        return into_world(record.result, volume, record.ijk_to_ras or own_matrix(volume))

    def source(self, node: Segmentation | None) -> object:
        """Return a value that changes when another result has been put into the scene, but not with an edit."""
        return node and (node.GetID(), self.of(node))

    def stamp(self, node: Segmentation | None) -> object:
        """Return a value that changes whenever ``read`` may give something else. It is quick to get."""
        return node and (self.source(node), [segments.stamp(node, each) for each in self.segment_ids(node)])

    def segment_ids(self, node: Segmentation) -> list[str]:
        return list(self._ids(node).values())

    def read(self, node: Segmentation | None, study: Snapshot) -> StudyState:
        """Return the study's state with the result and the edits that a node shows. A stale result is left out."""
        part, record, grid = self.part, self.of(node), Grid.of(study.image)
        if node is None or record is None:
            state = part.adopted(study, None, {})
            return replace(state, bases={name: each for name, each in state.bases.items() if name != part.name})
        ids = self._ids(node)
        shown = {key: Labelmap.from_segment(segments_of(node)[each]) for key, each in ids.items()}
        masks = _on_grid(shown, node, grid)
        found = {key: _edit_of(node, key, each, masks.get(key), grid) for key, each in shown.items()}
        changes = {key: each for key, each in found.items() if each} | dict.fromkeys(record.edited, Edit())
        state = part.adopted(study, None, changes)
        is_moved = record.result is None or not record.result.grid.matches(grid)
        if part.needs and (is_moved or record.basis != part.basis(state)):
            return part.dropped(state)
        hidden = {
            name: _on_grid({key: Labelmap.decoded(text, node) for key, text in each.items()}, node, grid)
            for name, each in record.hidden.items()
        }
        result = self.moved(self.described(node)) if is_moved else record.result
        result = replace(result, grid=grid, **hidden | {"masks": masks | hidden.get("masks", {})})
        try:
            deleted = dict.fromkeys(set(record.keys) - ids.keys(), Edit())
            result = part.edited(study.with_state(state), result, deleted | changes) if deleted or changes else result
        except InputError as error:
            return part.failed(state, error)
        return part.noted(replace(state, **{part.name: result}))

    def moved(self, result: Any) -> Any:
        """Return a result without what cannot follow a CT that has been moved."""
        return result

    def write(
        self, node: Segmentation | None, volume: Volume, state: StudyState, model_path: str | None
    ) -> tuple[Segmentation, list[str]]:
        """Write the part into a node, or into a new one. Returns that, and what became of the user's edits."""
        part, result = self.part, getattr(state, self.part.name)
        name = _("{name} {part}").format(name=volume.GetName(), part=part.name.replace("_", " "))
        node = node or segments.new_segmentation(volume, name)
        segments.attach(node, volume)
        # A segment shows the user's own voxels, even where the part makes something else of them.
        shown = {e: with_edit(result.masks.get(e), state.edits.get(e, Edit())) for e in part.labels} if result else {}
        masks = {key: mask for key, mask in shown.items() if mask is not None}
        organs = {key: segments.Organ(key, mask, result.grid, part.origin(state, key)) for key, mask in masks.items()}
        old_ids = self._ids(node)
        notes = segments.write_segments(node, {key: organs.get(key) for key in part.labels})
        for key, segment_id in self._ids(node).items():
            if key not in old_ids:
                segments.give_look(node, segment_id, state.looks.get(key))
            edit = state.edits.get(key, Edit())
            if edit.is_known and key in masks and not has_stored_edits(node, key):
                changed = BoxMask.union(list(filter(None, (edit.painted, edit.erased))))
                store_edits(node, key, *(Labelmap.from_box(e, result.grid, node) for e in (masks[key], changed)))
        hidden: dict[str, dict[str, str]] = {}
        for name in _mask_fields(result):
            held = {key: e for key, e in getattr(result, name).items() if name != "masks" or key not in part.labels}
            hidden[name] = {key: Labelmap.from_box(e, result.grid, node).encoded(node) for key, e in held.items()}
        edited = tuple(key for key, each in part.edits(state).items() if not each.is_known)
        bare = result and out_of_world(replace(result, **{name: {} for name in hidden}), volume)
        record = OrganRecord(bare, hidden, tuple(masks), edited, part.basis(state), model_path, own_matrix(volume))
        self.store(node, record)
        return node, notes

    def of_version_1(self, stored: Any) -> OrganRecord:
        """Lobes were only marked as such, and found anew."""
        return OrganRecord()

    def _of_version_2(self, stored: Any) -> OrganRecord:
        record = from_json(OrganRecord, stored)
        return replace(record, result=record.result and from_json(self.part.result_type, record.result))

    def _ids(self, node: Segmentation) -> dict[str, str]:
        return {key: each for key, each in segments.segment_ids(node).items() if key in self.part.labels}


def _mask_fields(result: Any) -> list[str]:
    mappings = {
        e.name: held for e in (fields(result) if result else ()) if isinstance(held := getattr(result, e.name), Mapping)
    }
    return [name for name, held in mappings.items() if any(isinstance(each, BoxMask) for each in held.values())]


def _on_grid(labelmaps: Mapping[str, Labelmap | None], node: Segmentation, grid: Grid) -> dict[str, BoxMask]:
    images = {key: each and each.to_mask(node) for key, each in labelmaps.items()}
    masks = {key: BoxMask.of(each, grid) for key, each in images.items() if each is not None}
    return {key: each for key, each in masks.items() if each.voxels.any()}


def _edit_of(node: Segmentation, key: str, shown: Labelmap, mask: BoxMask | None, grid: Grid) -> Edit | None:
    segment: slicer.vtkSegment = node.GetSegmentation().GetSegment(segments.segment_ids(node)[key])
    if shown.fingerprint() == segments.tag(segment, segments.FINGERPRINT_TAG) and not has_stored_edits(node, key):
        return None
    carried = with_edits(node, key, shown, Labelmap.empty())
    touched = _on_grid({key: carried and carried[1]}, node, grid).get(key)
    erased = difference(touched, mask)
    return Edit(difference(touched, erased), erased)
