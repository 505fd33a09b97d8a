"""How much each position along a landmark's normal looks like the border: by grey profiles, or by a learned score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lungseg.learning.perceptron import Perceptron, train_perceptron
from lungseg.modelfile import Arrays, prefixed
from lungseg.progress import Progress, span
from lungseg.shape.profiles import profile_points
from lungseg.xray.examples import Example
from lungseg.xray.film import Film
from lungseg.xray.layout import FINEST, Layout

# Steps are shares of the chest's size.
STEP = 0.0055
REACH = 14
PROFILE_STEPS = (0.022, 0.011, 0.0055)  # They are shares of the chest's size, from coarse to fine.
PROFILE_HALF_LENGTH = 5
# Three patches, each with its stride and half length across the border and its columns along it, in steps.
_PATCHES = ((1, 5, (-3, -1, 1, 3)), (3, 5, (-10, -5, 0, 5, 10)), (8, 3, (-16, 0, 16)))
_LANDMARKS_PER_EXAMPLE = 160  # Neighbours look alike, so some of them teach as much as all.
_INPUTS = ("border patches",)


def grey_profiles(film: Film, points: np.ndarray, normals: np.ndarray, step: float, reach: int = 0) -> np.ndarray:
    """(2 * reach + 1, landmarks, samples): grey gradients from inside to outside, each freed of its contrast."""
    grey = film.sample(profile_points(points, normals, PROFILE_HALF_LENGTH + reach + 1, step), step * 1.5)
    gradients = sliding_window_view(grey[:, 2:] - grey[:, :-2], 2 * PROFILE_HALF_LENGTH + 1, axis=1).swapaxes(0, 1)
    return gradients / (np.abs(gradients).mean(axis=2, keepdims=True) + 1e-6)


@dataclass(frozen=True)
class BoundaryScore:
    """One perceptron for each arc. It serves any layout."""

    networks: tuple[Perceptron, ...]

    def logits(self, film: Film, layout: Layout, points: np.ndarray, normals: np.ndarray, reach: int) -> np.ndarray:
        """(landmarks, 2 * reach + 1): the log odds of the border at each step from inside to outside."""
        features = _features(film, points, normals, layout.places, STEP * layout.chest_size(points), reach)
        rows = (features[arc].reshape(-1, features.shape[2]) for arc in layout.arcs)
        logits = [network.logit(arc) for network, arc in zip(self.networks, rows, strict=True)]
        return np.concatenate(logits).reshape(features.shape[:2])

    def to_arrays(self) -> dict[str, np.ndarray]:
        parts = (prefixed(f"arc{arc}", network.to_arrays(_INPUTS)) for arc, network in enumerate(self.networks))
        return {name: array for part in parts for name, array in part.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "BoundaryScore":
        parts = (arrays.part(f"arc{arc}") for arc in range(len(FINEST.arcs)))
        return cls(tuple(Perceptron.from_arrays(part, _INPUTS) for part in parts))


def learn_boundary(
    examples: Sequence[Example], progress: Progress | None = None, hidden: Sequence[int] = (96, 32)
) -> BoundaryScore:
    """Each landmark gives the true border, a near miss and a far one."""
    report, rng = span(progress), np.random.default_rng(0)
    rows: list[list[np.ndarray]] = [[] for _ in FINEST.arcs]
    for done, example in enumerate(examples):
        report(0.5 * done / len(examples), "Sampling borders")
        chosen, features = _samples(example, rng)
        for arc, of_arc in enumerate(rows):
            of_arc.append(features[FINEST.places[chosen].astype(int) == arc].astype(np.float16))
    networks = []
    for arc, of_arc in enumerate(rows):
        report(0.5 + 0.5 * arc / len(rows), "Learning the look of borders")
        triples = np.concatenate(of_arc)
        is_border = np.tile([True, False, False], len(triples))
        flat = triples.reshape(len(is_border), -1)
        batch = int(np.clip(len(flat) // 100, 32, 512))
        networks.append(train_perceptron(flat, is_border, hidden, epochs=7, batch=batch, decay=0.02))
    return BoundaryScore(tuple(networks))


def _samples(example: Example, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Normals, places and scale are a little wrong, as they are during a search."""
    size, count = FINEST.chest_size(example.points), _LANDMARKS_PER_EXAMPLE
    chosen = rng.choice(FINEST.size, count, replace=False)
    normals = FINEST.normals(example.points + rng.normal(0, 0.003 * size, example.points.shape))[chosen]
    places = FINEST.places[chosen]
    places = places // 1 + np.clip(places % 1 + rng.normal(0, 0.05, count), 0, 0.999)
    step = STEP * size * np.exp(rng.normal(0, 0.08))
    features = _features(example.film(), example.points[chosen], normals, places, step, REACH)
    misses = rng.integers((1, 3), (5, REACH + 1), (count, 2)) * rng.choice([-1, 1], (count, 2))
    return chosen, np.take_along_axis(features, REACH + np.pad(misses, ((0, 0), (1, 0)))[..., None], axis=1)


def _features(
    film: Film, points: np.ndarray, normals: np.ndarray, places: np.ndarray, step: float, reach: int
) -> np.ndarray:
    """(landmarks, positions, features): each patch without its brightness and contrast, and where it lies."""
    parts, along = [], step * normals[:, None, None, ::-1] * (1, -1)
    for stride, half_length, columns in _PATCHES:
        line = profile_points(points, normals, reach + stride * half_length, step)
        strip = film.sample(line[:, :, None] + along * np.array(columns)[:, None], 1.2 * stride * step)
        windows = sliding_window_view(strip, 2 * stride * half_length + 1, axis=1)[..., ::stride]
        patches = windows.reshape(*windows.shape[:2], -1)
        patches = patches - patches.mean(axis=2, keepdims=True)
        contrast = np.sqrt(np.einsum("lpf,lpf->lp", patches, patches) / patches.shape[2])[..., None]
        typical = contrast.mean() + 1e-6
        parts += [patches / (contrast + 0.3 * typical), np.log(contrast / typical + 0.1)]
    where = np.column_stack([np.cos(np.pi * np.outer(places % 1, np.arange(1, 5))), normals])
    return np.concatenate([*parts, where[:, None].repeat(2 * reach + 1, axis=1)], axis=2, dtype=np.float32)
