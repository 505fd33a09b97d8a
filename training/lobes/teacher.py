"""Evidence of fissures from plain filters. It labels the scans from which the network first learns."""

import numpy as np

from lungseg.ct.lobes.fissure import NARROW_LAYERS, Evidence
from lungseg.ct.lobes.slab import SAMPLES_A_NODE
from lungseg.imaging.hounsfield import AERATED_HU
from lungseg.imaging.masks import dilate, erode
from lungseg.imaging.resample import apply_matrices, gaussian_matrix

_MOST_RIDGE_HU = 20.0
_SLOPES = np.linspace(-0.6, 0.6, 5)
"""In layers a sample."""
_HALF_PATCH = 4


def filtered_evidence(hu: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return a likelihood ratio that is high in a gap between vessels, and higher on a thin plate in such a gap."""
    gap, plate, depth = _filters(hu, inside)
    score = 2.5 * gap + 1.2 * plate.clip(0, 3) * (gap + 0.3).clip(0, 1)
    return np.expm1(score.clip(0, 4) * depth).astype(np.float32)


def sharpened(evidence_of: Evidence, hu: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return the network's evidence, drawn towards any thin plate. So its labels stay tied to the image."""
    evidence = evidence_of(hu, inside)
    if hu.shape[2] > NARROW_LAYERS:
        return evidence
    _, plate, depth = _filters(hu, inside)
    return evidence * np.exp(0.7 * plate.clip(-1, 3) * depth).astype(np.float32)


def _filters(hu: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the lack of vessels, the plate's strength in standard deviations, and 0 at the pleura to 1 inside."""
    core, layers = erode(inside, 2), hu.shape[2]
    aerated = core & (hu < AERATED_HU)
    if not aerated.any():
        nothing = np.zeros_like(_at_nodes(core, 1, 1))
        return nothing, nothing, nothing
    typical = np.median(hu[aerated])
    background = _mean_over(np.minimum(hu - typical, 150), aerated, 3.0, 10.0)
    excess = (hu - typical - background.repeat(SAMPLES_A_NODE, 0).repeat(SAMPLES_A_NODE, 1)) * core
    ridge = excess @ (gaussian_matrix(layers, 0.8) - gaussian_matrix(layers, 2.5)).T
    smooth = apply_matrices(excess, [gaussian_matrix(size, 0.8) for size in hu.shape])
    spots = np.abs(smooth - apply_matrices(smooth, [*(gaussian_matrix(n, 2.0) for n in hu.shape[:2]), np.eye(layers)]))
    spots = np.minimum(spots, np.percentile(spots[aerated], 90)) ** 2
    gap = np.log((_mean_over(spots, core, 1.5, 9.0) + 1) / (_mean_over(spots, core, 1.0, 1.5) + 1))
    plate = _best_tilt(ridge.clip(-_MOST_RIDGE_HU, _MOST_RIDGE_HU) * (core & ~dilate(excess > 300)))
    deep = _at_nodes(core, 1.0, 3.0)
    spread = np.std(plate[deep > 0.9]) if (deep > 0.9).any() else 1.0
    return gap, (plate - _mean_over_layers(plate)) / (spread + 1e-6), (2 * deep - 1).clip(0, 1)


def _at_nodes(values: np.ndarray, nodes: float, layers: float) -> np.ndarray:
    """Smooth samples with a Gaussian of so many nodes and layers, and keep those over the nodes."""
    across = [gaussian_matrix(size, nodes * SAMPLES_A_NODE)[1::SAMPLES_A_NODE] for size in values.shape[:2]]
    return apply_matrices(values, [*across, gaussian_matrix(values.shape[2], layers)])


def _mean_over(values: np.ndarray, where: np.ndarray, nodes: float, layers: float) -> np.ndarray:
    return _at_nodes(values * where, nodes, layers) / (_at_nodes(where, nodes, layers) + 0.01)


def _mean_over_layers(values: np.ndarray) -> np.ndarray:
    return values @ gaussian_matrix(values.shape[2], 5.0).T


def _best_tilt(ridge: np.ndarray) -> np.ndarray:
    """Return the highest sum over flat patches of every tilt around each node."""
    best = [np.max(_tilted_sums(each.transpose(1, 0, 2)), axis=0) for each in _tilted_sums(ridge)]
    return np.max(best, axis=0).transpose(1, 0, 2)


def _tilted_sums(values: np.ndarray) -> np.ndarray:
    """For each slope, sum a line of samples along the first axis through each node."""
    size, _, layers = values.shape
    shifts = np.rint(np.outer(_SLOPES, np.arange(-_HALF_PATCH, _HALF_PATCH + 1))).astype(int)
    reach = int(shifts.max())
    padded = np.pad(values, ((_HALF_PATCH, _HALF_PATCH), (0, 0), (reach, reach)))
    sums = np.zeros((len(_SLOPES), size // SAMPLES_A_NODE, *values.shape[1:]), np.float32)
    for total, line in zip(sums, shifts + reach, strict=True):
        for offset, shift in enumerate(line):
            total += padded[1 + offset : offset + size : SAMPLES_A_NODE, :, shift : shift + layers]
    return sums
