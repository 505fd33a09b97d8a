"""The two kinds of shape model, in the one form that the training and inspection sections work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from LungASMSegLib.SegmentingSection import SegmentingSection
from lungseg.ct import model as ct
from lungseg.mrml.section import Panel
from lungseg.xray import model as xray

MM_PER_PERCENT = 3.0  # draws a radiograph's chest about life size
OUTLINE_HALF_WIDTH = 0.6  # % of the chest's width


@dataclass(frozen=True)
class Drawing:
    vertices_lps: np.ndarray
    faces: np.ndarray
    landmarks: np.ndarray
    """For each vertex, the landmark that it belongs to."""


@dataclass(frozen=True)
class ModelKind:
    label: str
    command: str
    load: Callable[[Path | None], Any]
    """None gives the built-in model."""
    sparseError: Callable[[Any], np.ndarray]
    errorUnit: str
    draw: Callable[[Any, np.ndarray], Drawing]
    """A model and one of its shapes."""
    requirements: Sequence[str] = ()
    """What training needs and Slicer lacks."""


def _surface(model: ct.LungModel, shape: np.ndarray) -> Drawing:
    return Drawing(shape, model.mesh.faces, np.arange(len(shape)))


def _ribbons(model: xray.XrayModel, shape: np.ndarray) -> Drawing:
    """Return the outlines as flat bands in a coronal plane."""
    count, offsets = len(shape), OUTLINE_HALF_WIDTH * model.layout.normals(shape)
    x, y = MM_PER_PERCENT * np.vstack([shape + offsets, shape - offsets]).T
    this, following = np.arange(count), model.layout.neighbours[1]
    triangles = [(this, following, this + count), (following, following + count, this + count)]
    return Drawing(np.column_stack([x, 0 * x, -y]), np.hstack(triangles).T, np.tile(this, 2))


KINDS = {
    "ct": ModelKind(_("Lungs in CT"), "train-ct", ct.chosen_model, lambda model: model.sparse_error_mm, "mm", _surface),
    "xray": ModelKind(
        _("Radiographs"),
        "train-xray",
        xray.chosen_model,
        lambda model: model.sparse_error,
        "%",
        _ribbons,
        ("scikit-image>=0.26", "scikit-learn>=1.9"),
    ),
}
LABELS = {key: kind.label for key, kind in KINDS.items()}


def modelUsers(panel: Panel) -> dict[str, SegmentingSection]:
    """Return the section that segments with each kind of model."""
    return {section.modelKind: section for section in panel.sections if isinstance(section, SegmentingSection)}
