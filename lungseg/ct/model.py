"""The model of both lungs that ``segment_lungs`` fits, and its file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lungseg.ct.correspondence import LungTemplate
from lungseg.errors import InputError
from lungseg.imaging.anatomy import SIDES
from lungseg.modelfile import SHIPPED, load_model, prefixed, save_model
from lungseg.shape.mesh import Mesh
from lungseg.shape.model import ShapeModel
from lungseg.shape.profiles import ProfileModel

KIND = "ct-lungs"
SHIPPED_NAME = "lungs"
PROFILE_HALF_LENGTH = 4  # A profile reaches 8 mm each way, across the pleura and its blur.
PROFILE_STEP_MM = 2.0


@dataclass(frozen=True)
class LungModel:
    """Landmarks run over the right lung and then the left, in LPS mm about their common centre."""

    shapes: ShapeModel
    mesh: Mesh
    sides: np.ndarray
    """For each landmark, 1 (right) or 2 (left)."""
    profiles: ProfileModel
    spread_mm: np.ndarray
    """For each landmark, how far real borders typically lie from the best shape of the model."""
    sparse_error_mm: np.ndarray
    """(cases, landmarks): how far robust PCA moved each training landmark."""
    explained: np.ndarray
    """The cumulative share of the training shapes' variance, by number of modes."""
    provenance: Mapping[str, Any]
    name: str = "unsaved"
    """A stored model is named after its file."""

    @cached_property
    def templates(self) -> list[LungTemplate]:
        """The mean right and left lung, as surfaces of their own."""
        templates = []
        for side in SIDES:
            faces = self.mesh.faces[self.sides[self.mesh.faces[:, 0]] == side]
            templates.append(
                LungTemplate(self.shapes.mean[self.sides == side].astype(float), Mesh(faces - faces.min()))
            )
        return templates

    def save(self, path: str | os.PathLike[str]) -> None:
        arrays: dict[str, np.ndarray] = {
            "faces": self.mesh.faces.astype(np.int32),
            "sides": self.sides.astype(np.uint8),
            "spread_mm": self.spread_mm.astype(np.float32),
            "sparse_error_mm": self.sparse_error_mm.round(1).astype(np.float16),
            "explained": self.explained.astype(np.float32),
        }
        arrays |= prefixed("shapes", self.shapes.to_arrays()) | prefixed("profiles", self.profiles.to_arrays())
        save_model(path, KIND, arrays, self.provenance)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "LungModel":
        arrays, provenance = load_model(path, KIND)
        model = cls(
            ShapeModel.from_arrays(arrays.part("shapes")),
            Mesh(arrays["faces"]),
            arrays["sides"],
            ProfileModel.from_arrays(arrays.part("profiles")),
            arrays["spread_mm"],
            arrays["sparse_error_mm"].astype(np.float32),
            arrays["explained"],
            provenance,
            Path(path).stem,
        )
        if not model._is_consistent():
            raise InputError(f"{path} is damaged: its arrays do not fit together. Train it again or choose another.")
        return model

    def _is_consistent(self) -> bool:
        count, shapes = self.sides.size, self.shapes
        numbers = (shapes.mean, shapes.modes, shapes.variances, self.spread_mm, self.profiles.whitening)
        return (
            shapes.mean.shape == (count, 3)
            and shapes.modes.shape == (shapes.variances.size, count, 3)
            and self.spread_mm.shape == self.profiles.means.shape[:1] == self.profiles.whitening.shape[:1] == (count,)
            and np.array_equal(np.unique(self.mesh.faces), np.arange(count))
            and all(np.isfinite(array).all() for array in numbers)
        )


ModelChoice = LungModel | str | os.PathLike[str] | None


@cache
def shipped_model() -> LungModel:
    return LungModel.load(SHIPPED / f"{SHIPPED_NAME}.npz")


def chosen_model(model: ModelChoice) -> LungModel:
    if model is None:
        return shipped_model()
    return model if isinstance(model, LungModel) else LungModel.load(model)


def grey_levels(hu: np.ndarray) -> np.ndarray:
    """Return what the profiles see: air to soft tissue as 0 to 1, so that contrast agent and bone do not dominate."""
    return (np.clip(hu, -900, 200) + 900) / 1000
