"""The named places on the surface of the lungs."""

import numpy as np

from lungseg.ct.model import LungModel

SITES = ("wall", "apex", "mediastinum", "hilum", "diaphragm")


def site_numbers(model: LungModel) -> np.ndarray:
    """Return each landmark's site as an index into ``SITES``, from where it lies on the model's mean shape."""
    normals, (x, y, z) = model.mesh.normals(model.shapes.mean), model.shapes.mean.T
    height = (z - z.min()) / np.ptp(z)
    places = {
        "hilum": (np.abs(x) < 65) & (np.hypot(y + 3, z - np.percentile(z, 62)) < 32),
        "apex": height > 0.88,
        "diaphragm": (normals[:, 2] < -0.6) & (height < 0.45),
        "mediastinum": normals[:, 0] * np.sign(x) < -0.3,
    }
    return np.select(list(places.values()), list(map(SITES.index, places)), SITES.index("wall"))


def site_landmarks(model: LungModel, site: str) -> np.ndarray:
    return np.flatnonzero(site_numbers(model) == SITES.index(site))
