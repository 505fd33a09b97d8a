"""Moving a shape model towards what the image shows, while abnormal landmarks follow the model alone."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from lungseg.shape.model import ShapeModel
from lungseg.shape.procrustes import Pose


@dataclass(frozen=True)
class Placement:
    """One shape of a model, posed in an image."""

    pose: Pose
    coefficients: np.ndarray

    def points(self, model: ShapeModel) -> np.ndarray:
        return self.pose.apply(model.shape(self.coefficients[: len(model.variances)]))


def landmark_weights(shifts: np.ndarray, inward_scale: float, outward_scale: float) -> np.ndarray:
    """Return how far to trust the shift, outwards along its normal, that the image asks of each landmark.

    A tumour or an opacity only ever pushes the visible border inwards. So an inward shift loses all its weight at
    ``inward_scale`` (Tukey), which makes the landmark abnormal, and an outward one merely has its pull capped (Huber).
    """
    inward = np.clip(1 - (shifts / inward_scale) ** 2, 0, None) ** 2
    return np.where(shifts < 0, inward, outward_scale / np.maximum(shifts, outward_scale))


def step_towards(
    model: ShapeModel,
    placement: Placement,
    normals: np.ndarray,
    shifts: np.ndarray,
    weights: np.ndarray,
    *,
    noise: float,
    sliding: float = 0.0,
    pose_damping: float = 1e-3,
) -> Placement:
    """Take one Gauss-Newton step of pose and modes, so that landmarks move by ``shifts`` along ``normals``.

    ``noise`` is the error expected of a shift of weight 1, in the model's units: the larger, the nearer the shape stays
    to the mean. ``sliding`` (0 to 1) is the cost of moving along the border instead of across it. A landmark of weight
    0 follows the model alone. ``model`` may hold only the first modes; the other coefficients are left as they are.
    """
    pose, count = placement.pose, len(model.variances)
    coefficients = placement.coefficients.copy()
    shape = model.shape(coefficients[:count])
    motions, generators = _pose_motions(shape)
    motions = np.concatenate([model.modes, motions], dtype=np.float32)

    across = np.einsum("mld,ld->ml", motions, (normals @ pose.rotation).astype(np.float32))
    system = ((across * weights.astype(np.float32)) @ across.T).astype(np.float64)
    pull = across @ (weights * shifts / pose.scale)
    if sliding:
        flat = (motions * np.sqrt(weights, dtype=np.float32)[:, None]).reshape(len(motions), -1)
        system += sliding * (flat @ flat.T - system)
    prior = noise**2 / model.variances
    damping = pose_damping * (motions[count:] ** 2).sum(axis=(1, 2))
    system[np.diag_indices_from(system)] += np.concatenate([prior, damping])
    pull[:count] -= prior * coefficients[:count]
    change = np.linalg.solve(system, pull)

    coefficients[:count] = model.limited(coefficients[:count] + change[:count])
    translation, growth, angles = np.split(change[count:], [shape.shape[1], shape.shape[1] + 1])
    rotation = pose.rotation @ _rotation(np.tensordot(angles, generators, 1))
    return Placement(Pose(rotation, pose.scale * float(np.exp(growth[0])), pose.apply(translation)), coefficients)


def _rotation(skew: np.ndarray) -> np.ndarray:
    """Return the matrix exponential in two or three dimensions, by Rodrigues' formula."""
    half_turns = np.sqrt((skew**2).sum() / 2) / np.pi
    return np.eye(len(skew)) + np.sinc(half_turns) * skew + np.sinc(half_turns / 2) ** 2 / 2 * skew @ skew


def _pose_motions(shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how landmarks move with each translation, the scale and each rotation, and the rotations' generators."""
    axes = np.eye(shape.shape[1])
    generators = np.array([np.outer(b, a) - np.outer(a, b) for a, b in combinations(axes, 2)])
    translations = np.broadcast_to(axes[:, None], (len(axes), *shape.shape))
    return np.concatenate([translations, shape[None], shape @ generators.transpose(0, 2, 1)]), generators
