"""Showing the model a child's chest or a mirrored one as if it were a usual adult's, and bringing the answer back."""

from dataclasses import dataclass, replace

import numpy as np

from lungseg.ct.fit import LungFit, LungSearch
from lungseg.ct.fitted_lungs import FittedLungs
from lungseg.ct.model import shipped_model
from lungseg.ct.presegment import Presegmentation
from lungseg.ct.scale import WORKING_SPACING_MM
from lungseg.ct.sites import site_numbers
from lungseg.imaging.anatomy import LEFT, RIGHT
from lungseg.imaging.grid import Grid

_OTHER_SIDE = np.array([0, LEFT, RIGHT], np.uint8)


@dataclass(frozen=True)
class Normalisation:
    original: Presegmentation
    is_mirrored: bool = False

    @property
    def factors(self) -> np.ndarray:
        """The factors that take the original's LPS coordinates to the normalised ones."""
        return np.array([-1 if self.is_mirrored else 1, 1, 1]) * WORKING_SPACING_MM / self.original.grid.voxel_mm

    def scan(self) -> Presegmentation:
        scan, factors = self.original, self.factors
        first = scan.grid.to_lps(np.array([0, 0, self.is_mirrored * (scan.hu.shape[2] - 1)]))
        field = scan.field
        return replace(
            scan,
            hu=self._flipped(scan.hu),
            grid=Grid.isotropic(scan.hu.shape, first * factors, WORKING_SPACING_MM),
            lungs=self.labels(scan.lungs),
            airways=self._flipped(scan.airways),
            dense=self.labels(scan.dense),
            field=Grid(
                field.shape,
                field.origin_lps * factors,
                field.spacing_mm * factors[2],
                field.axes_lps * np.sign(factors),
            ),
        )

    def labels(self, labels: np.ndarray) -> np.ndarray:
        """Convert labels of the sides on the working grid, either way."""
        return _OTHER_SIDE.take(labels[..., ::-1]) if self.is_mirrored else labels

    def fitted(self, search: LungSearch, fit: LungFit) -> FittedLungs:
        """Return a fit to the normalised scan in the original's coordinates."""
        model, present, factors = search.model, search.present, self.factors
        mean = shipped_model().shapes.mean  # A user's model has the same landmarks, unless its template differs.
        faces = model.mesh.faces[present[model.mesh.faces[:, 0]], :: -1 if self.is_mirrored else 1]
        return FittedLungs(
            fit.points[present] / factors,
            fit.normals[present] * np.sign(factors),
            faces - faces.min(),
            _OTHER_SIDE.take(model.sides[present]) if self.is_mirrored else model.sides[present],
            site_numbers(model)[present],
            model.spread_mm[present],
            fit.seen[present],
            fit.abnormal[present],
            float(1 / factors[2]),
            search.misfit_mm(fit.placement),
            (mean if mean.shape == model.shapes.mean.shape else model.shapes.mean)[present],
        )

    def _flipped(self, array: np.ndarray) -> np.ndarray:
        return array[..., ::-1].copy() if self.is_mirrored else array
