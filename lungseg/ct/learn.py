"""From landmarks and grey profiles to a lung model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lungseg.ct.correspondence import LungTemplate
from lungseg.ct.model import PROFILE_HALF_LENGTH, PROFILE_STEP_MM, LungModel, grey_levels
from lungseg.imaging.anatomy import SIDES
from lungseg.imaging.grid import Grid
from lungseg.progress import Progress
from lungseg.shape.mesh import Mesh
from lungseg.shape.model import ShapeModel, learn_shapes
from lungseg.shape.procrustes import align
from lungseg.shape.profiles import ProfileModel, profile_points
from lungseg.shape.training import TrainingSettings

_POOLED_NEIGHBOURS = 6  # Most vertices of the mesh have six.
_BITE_DEPTH_MM = 4.0  # A shallower dent is within the error of a mask.


def joint_mesh(templates: list[LungTemplate]) -> Mesh:
    right, left = templates
    return Mesh(np.vstack([right.mesh.faces, left.mesh.faces + len(right.vertices)]))


def grey_profiles(hu: np.ndarray, grid: Grid, landmarks: np.ndarray, mesh: Mesh) -> np.ndarray:
    points = profile_points(landmarks, mesh.normals(landmarks), PROFILE_HALF_LENGTH, PROFILE_STEP_MM)
    return grey_levels(grid.sample(hu, points))


def learn_profiles(profiles: np.ndarray, mesh: Mesh) -> ProfileModel:
    """Each landmark also learns from its neighbours, so that a few scans are enough."""
    starts, counts = mesh.averaging.indptr[:-1], np.diff(mesh.averaging.indptr)
    neighbours = [mesh.averaging.indices[starts + rank % counts] for rank in range(_POOLED_NEIGHBOURS)]
    return ProfileModel.learn(np.concatenate([profiles[:, chosen] for chosen in neighbours]), ridge=0.1)


def learn_model(
    landmarks: np.ndarray,
    templates: list[LungTemplate],
    profiles: ProfileModel,
    settings: TrainingSettings,
    provenance: Mapping[str, Any],
    progress: Progress | None = None,
) -> LungModel:
    """Learn a model from the (cases, landmarks, 3) that ``register_lungs`` placed with these templates."""
    learned = learn_shapes(
        landmarks,
        settings.modes,
        robust=settings.method == "rpca",
        weight=settings.weight,
        bite_depth=_BITE_DEPTH_MM if settings.weight is None else None,
        progress=progress,
    )
    mesh = joint_mesh(templates)
    sides = np.repeat(np.array(SIDES, np.uint8), [len(template.vertices) for template in templates])
    shapes = ShapeModel.from_arrays(learned.model.to_arrays())
    spread = _spread_mm(shapes, mesh, landmarks)
    return LungModel(shapes, mesh, sides, profiles, spread, learned.sparse_error, learned.explained, provenance)


def _spread_mm(shapes: ShapeModel, mesh: Mesh, landmarks: np.ndarray) -> np.ndarray:
    """Return the robust error of a third of the modes on these lungs, which is near that of all on new lungs."""
    fewer = shapes.subset(modes=min(len(shapes.variances), len(landmarks) // 2) // 3)
    aligned = (align(shapes.mean, case).undo(case) for case in landmarks)
    errors = [np.sum((case - fewer.shape(fewer.project(case))) * mesh.normals(case), axis=1) for case in aligned]
    return np.maximum(mesh.smoothed(1.48 * np.median(np.abs(errors), axis=0), 3), 0.5)
