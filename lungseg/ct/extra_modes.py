"""Ways of deforming that the search adds to a trained model, because training sets lack them."""

from itertools import product

import numpy as np

from lungseg.ct.model import LungModel
from lungseg.imaging.anatomy import SIDES
from lungseg.shape.model import ShapeModel

_DEVIATIONS_MM = np.array([18.0, 18.0, 6.0])  # A collapse moves the diaphragm and mediastinum by centimetres.
_ENOUGH_MODES = 40  # A model with so many modes follows a normal lung by itself.
_BENDING_MM = 5.0  # This is little beside the depth of a tumour, so the bending does not follow one.


def volume_loss_motions(shape: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return how landmarks move when the right diaphragm or the left rises 1 mm, or the mediastinum goes left."""
    x, y, z = (shape - shape.mean(axis=0)).T
    motions = np.zeros((3, *shape.shape), np.float32)
    for motion, side in zip(motions, SIDES, strict=False):
        motion[:, 2] = (sides == side) * ((z.max() - z) / np.ptp(z)) ** 1.3
    in_front_of_spine = np.clip((0.6 * y.max() - y) / (0.6 * y.max()), 0, 1)
    motions[2, :, 0] = np.clip(1 - (x / (0.8 * np.abs(x).max())) ** 2, 0, 1) * in_front_of_spine
    return motions


def searchable_shapes(model: LungModel) -> ShapeModel:
    """Return the model's modes, after those of volume loss, which is common with cancer.

    A model with few modes also gets smooth bending. Else whatever it could not follow would pass for a tumour.
    """
    shapes = model.shapes
    modes, variances = (
        [volume_loss_motions(shapes.mean, model.sides), shapes.modes],
        [_DEVIATIONS_MM**2, shapes.variances],
    )
    lack = 1 - len(shapes.variances) / _ENOUGH_MODES
    if lack > 0:
        bending, orders = _bending_motions(model)
        modes.append(bending)
        variances.append(lack * (_BENDING_MM / np.maximum(orders, 1)) ** 2)
    return ShapeModel(shapes.mean, np.concatenate(modes, dtype=np.float32), np.concatenate(variances))


def _bending_motions(model: LungModel) -> tuple[np.ndarray, np.ndarray]:
    """Return cosine waves through each lung's box that move it along each axis, and their orders, lowest first."""
    mean, motions, orders = model.shapes.mean, [], []
    waves = sorted((wave for wave in product(range(3), repeat=3) if sum(wave) <= 2), key=sum)
    for wave, side, axis in product(waves, SIDES, np.eye(3)):
        lung = model.sides == side
        across = np.pi * (mean - mean[lung].min(axis=0)) / np.ptp(mean[lung], axis=0)
        motions.append(np.outer(np.cos(across * wave).prod(axis=1) * lung, axis))
        orders.append(sum(wave))
    return np.array(motions), np.array(orders)
