"""The network that tells an airway's lumen from the air around it, and following the tree with it block by block."""

import os
from collections.abc import Mapping
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage

from lungseg.airways.region import Bounds
from lungseg.imaging.grid import Box, widened
from lungseg.learning.unet import UNet
from lungseg.modelfile import SHIPPED, load_model, save_model
from lungseg.progress import Progress
from lungseg.threads import side_by_side

NETWORK_NAME = "airways"
NETWORK_FILE = f"{NETWORK_NAME}.npz"
INPUTS = ("wide window", "logarithm of the density")
FAINTEST_LOGIT = -2.0
"""The tree is followed through voxels above these log odds. Whether a faint stretch is kept is decided later."""
_SURE_LOGIT = 5.0  # The seeds get these log odds, so that no pruning cuts the trachea.
_KIND = "ct-airway-network"
_CORE, _MARGIN = 24, 4  # Small blocks follow the tree closely, and the margin gives their edges context.
_USUAL_BLOCKS = 100  # It only paces the progress bar.
_NEIGHBOURS = np.ones((3, 3, 3), bool)
Block = tuple[int, ...]


def input_channels(hu: np.ndarray) -> np.ndarray:
    """Return the network's input. The logarithm spreads the faint contrast between a small airway and the lung."""
    hu = hu.clip(-1024, 200)
    return np.stack([(hu + 700) / 400, 1.5 * np.log((hu + 1100) / 300)], axis=-1, dtype=np.float32)


def follow_lumen(
    network: UNet, hu: np.ndarray, bounds: Bounds, caution: float, report: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the voxels that may be lumen and are joined to the seeds, and the log odds of each.

    The network sees only the blocks that the tree reaches, which are about a tenth of the lungs' box. Its log odds are
    lowered by ``caution``.
    """
    logits, reached = np.empty(hu.shape, np.float32), np.zeros(hu.shape, bool)
    seeds = bounds.seeds
    reached[*seeds.T] = True
    waiting, seen = {tuple(each) for each in (seeds // _CORE).tolist()}, set[Block]()

    def look_at(block: Block) -> None:
        core = _core(block, hu.shape)
        logits[core] = np.where(bounds.is_barred[core], -np.inf, _block_logits(network, hu, block) - caution)

    while waiting:
        report(len(seen) / (len(seen) + _USUAL_BLOCKS / 2), "Following the airways")
        side_by_side(look_at, sorted(waiting - seen))
        seen |= waiting
        waiting = {each for block in sorted(waiting) for each in _flood(block, logits, reached)}
    logits[*seeds.T] = _SURE_LOGIT
    indices = np.column_stack(np.unravel_index(np.flatnonzero(reached), hu.shape))
    return indices, logits[*indices.T]


def _core(block: Block, shape: tuple[int, ...]) -> Box:
    return tuple(slice(at * _CORE, min((at + 1) * _CORE, size)) for at, size in zip(block, shape, strict=True))


def _block_logits(network: UNet, hu: np.ndarray, block: Block) -> np.ndarray:
    around = [np.arange(at * _CORE - _MARGIN, (at + 1) * _CORE + _MARGIN) for at in block]
    values = hu[np.ix_(*(each.clip(0, size - 1) for each, size in zip(around, hu.shape, strict=True)))]
    core = tuple(slice(_MARGIN, _MARGIN + side.stop - side.start) for side in _core(block, hu.shape))
    return network.logit(input_channels(values))[core]


def _flood(block: Block, logits: np.ndarray, reached: np.ndarray) -> list[Block]:
    """Spread ``reached`` through one block, and return the neighbours that it has newly come to touch."""
    core = _core(block, logits.shape)
    around = widened(core, 1, logits.shape)
    inner = tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(core, around, strict=True))
    passable = reached[around].copy()
    passable[inner] |= logits[core] > FAINTEST_LOGIT
    labels, count = ndimage.label(passable, _NEIGHBOURS)
    is_joined = np.bincount(labels[reached[around]], minlength=count + 1) > 0
    new = is_joined[labels[inner]] & ~reached[core]
    if not new.any():
        return []
    reached[core] |= new
    faces = {-1: slice(1), 0: slice(None), 1: slice(_CORE - 1, None)}
    touched = [
        np.add(block, steps) for steps in product(faces, repeat=3) if any(steps) and new[*map(faces.get, steps)].any()
    ]
    return [tuple(each.tolist()) for each in touched if (each >= 0).all() and (each * _CORE < logits.shape).all()]


def save_network(path: str | os.PathLike[str], network: UNet, provenance: Mapping[str, Any]) -> None:
    save_model(path, _KIND, network.to_arrays(), provenance)


def load_network(path: str | os.PathLike[str]) -> UNet:
    return UNet.from_arrays(load_model(path, _KIND)[0], INPUTS)


@cache
def shipped_network() -> UNet:
    return load_network(SHIPPED / NETWORK_FILE)
