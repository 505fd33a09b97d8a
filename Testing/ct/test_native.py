"""Drawing on the scan's own voxels, from lungs that are given on the working grid."""

import numpy as np
import pytest

from lungseg.ct.native import NativeDrawing
from lungseg.ct.pieces import CoarseLungs
from lungseg.ct.presegment import Presegmentation
from lungseg.imaging.box_mask import label_map
from lungseg.imaging.grid import Grid

COARSE, NATIVE = Grid.isotropic((12, 12, 20), np.zeros(3), 2.5), Grid.isotropic((28, 28, 48), np.zeros(3), 1.0)
THRESHOLD_HU = -500


def side_by_side_lungs(gap):
    lungs = np.zeros(COARSE.shape, np.uint8)
    lungs[3:9, 3:9, 3 : 10 - gap], lungs[3:9, 3:9, 10:17] = 1, 2
    return lungs


def drawing_of(hu):
    lungs = side_by_side_lungs(0)
    grey = np.where(lungs, np.float32(-850), np.float32(0))
    scan = Presegmentation(grey, COARSE, lungs, lungs > 2, 0 * lungs, THRESHOLD_HU, NATIVE, False)
    return NativeDrawing(NATIVE.to_image(np.broadcast_to(hu, NATIVE.shape).copy()), scan)


def labels_of(masks):
    return NATIVE.read(label_map({1: masks["right_lung"], 2: masks["left_lung"]}, NATIVE))


@pytest.mark.parametrize("kind", [np.int16, np.int32, np.float32])
def test_at_the_border_one_hounsfield_unit_decides(kind):
    drawn = (drawing_of(kind(THRESHOLD_HU + step)).masks(CoarseLungs(side_by_side_lungs(0), ())) for step in (-1, 0))
    assert [labels_of(masks)[14, 5, 14] for masks in drawn] == [1, 0]


def test_lungs_that_touch_share_no_voxel_whatever_was_drawn_before():
    drawing, touching = drawing_of(np.int16(-1000)), CoarseLungs(side_by_side_lungs(0), ())
    first = labels_of(drawing.masks(touching))
    assert first.max() == 2 and first[14, 14, 10:40].all()
    assert not labels_of(drawing.masks(CoarseLungs(side_by_side_lungs(3), ())))[14, 14, 10:40].all()
    assert np.array_equal(labels_of(drawing.masks(touching)), first)
