"""Gives the segmentations in a scene of release 0.1.0 what later releases store with theirs."""

from contextlib import suppress

from lungseg.errors import InputError
from lungseg.mrml import segments
from lungseg.mrml.labelmaps import Labelmap, store_edits
from lungseg.mrml.lungs import LUNG_NODES
from lungseg.mrml.records import RADIOGRAPH_NODES
from lungseg.mrml.scene import Segmentation
from lungseg.mrml.study_record import StudyRecord
from lungseg.mrml.tags import ALGORITHM_TYPE_TAG, FINGERPRINT_TAG, segment_ids, set_algorithm_type, source_volume

NODULE_KEY = "nodule_"


def upgrade(node: Segmentation) -> None:
    """No voxel changes. A segmentation that needs nothing is left alone."""
    get, volume = node.GetSegmentation().GetSegment, source_volume(node)
    ids = {key: id_ for key, id_ in segment_ids(node).items() if not get(id_).HasTag(ALGORITHM_TYPE_TAG)}
    if ids and volume is not None and volume.GetImageData() is not None:
        segments.attach(node, volume)
    for key, segment_id in ids.items():
        segment = get(segment_id)
        if not segment.HasTag(FINGERPRINT_TAG):
            set_algorithm_type(segment, "manual")
        elif segments.is_edited(node, segment_id):
            set_algorithm_type(segment, "semiautomatic")
        else:
            set_algorithm_type(segment, "semiautomatic" if _was_guided(node, key) else "automatic")
            if not key.startswith(NODULE_KEY):
                store_edits(node, key, Labelmap.from_segment(segment), None)


def _was_guided(node: Segmentation, key: str) -> bool:
    """Tell whether the record of the segment holds a click, a point or a dragged landmark."""
    if key.startswith(NODULE_KEY):
        with suppress(InputError):
            lesions = StudyRecord.stored_in(node, volume).state.lesions if (volume := source_volume(node)) else ()
            return not any(each.key == key and each.is_automatic for each in lesions)
        return True
    lungs, film = LUNG_NODES.of(node), RADIOGRAPH_NODES.of(node)
    return bool((lungs and lungs.result.is_corrected) or (film and film.moved))
