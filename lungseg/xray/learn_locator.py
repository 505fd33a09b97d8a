"""Training the cascade of the first fit, and its two judges."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import linalg

from lungseg.learning.perceptron import Perceptron, train_perceptron
from lungseg.progress import Progress, span
from lungseg.xray.examples import Example
from lungseg.xray.film import Film
from lungseg.xray.layout import STANDARD
from lungseg.xray.locator import COARSE_STAGES, JUDGE_VIEW, Frame, Locator, Stage
from lungseg.xray.variation import clouds

Plan = Sequence[tuple[tuple[int, int, bool], float]]

# For each stage, its view (side in pixels, cells, local) and its ridge penalty.
PLAN: Plan = (
    ((40, 8, False), 0.005),
    ((48, 10, False), 0.01),
    ((64, 12, False), 0.03),
    ((72, 18, True), 0.04),
    ((96, 24, True), 0.06),
    ((96, 16, False), 0.05),
    ((128, 32, True), 0.1),
    ((160, 44, True), 0.2),
)
_RANK = 48  # So many directions hold nearly all of a move, and keep the file small.
_FOLDS = 4
_STARTS_PER_EXAMPLE = 2  # Each film is met from more than one wrong place.
_CHEST_SHARE_OF_VIEW = 0.74  # The rest shows the wall and the neck, and leaves room for a poor start.
_GOOD_ERROR, _BAD_ERROR = 0.045, 0.07  # Fits between these are neither, and would blur the judge's border.
_MOST_JUDGED_EXAMPLES = 2000  # It bounds the time of training.


def learn_locator(examples: Sequence[Example], progress: Progress | None = None, plan: Plan = PLAN) -> Locator:
    report, rng = span(progress), np.random.default_rng(0)
    truth = np.stack([example.landmarks(STANDARD) for example in examples])
    frame = _mean_frame(truth)
    truth = truth.repeat(_STARTS_PER_EXAMPLE, axis=0)
    folds = np.unique([example.case for example in examples], return_inverse=True)[1] % _FOLDS
    points = np.stack([_start(frame, shape, rng) for shape in truth])
    stages = []
    for index, (view, ridge) in enumerate(plan):
        rows = []
        for done, (example, starts) in enumerate(zip(examples, np.split(points, len(examples)), strict=True)):
            report(0.8 * (index + done / len(examples)) / len(plan), "Learning to find the chest")
            film = example.film()
            rows += [frame.features(film, start, *view) for start in starts]
        linear = frame.affine(points)[:, :2]
        wanted = ((truth - points) @ np.linalg.inv(linear)).reshape(len(points), -1)
        stage, moves = _regress(view, np.stack(rows), wanted, folds.repeat(_STARTS_PER_EXAMPLE), ridge)
        points = points + moves.reshape(points.shape) @ linear
        stages.append(stage)
    judges = _learn_judges(frame, stages[:COARSE_STAGES], examples[:_MOST_JUDGED_EXAMPLES], span(progress, 0.8, 1))
    return Locator(frame, tuple(stages), *judges)


def _mean_frame(shapes: np.ndarray) -> Frame:
    mean = np.mean([(shape - shape.mean(axis=0)) / STANDARD.chest_size(shape) for shape in shapes], axis=0)
    return Frame(((mean - mean.min(axis=0)) / np.ptp(mean, axis=0) - 0.5) * _CHEST_SHARE_OF_VIEW + 0.5)


def _start(frame: Frame, shape: np.ndarray, rng: np.random.Generator, spread: float = 1.0) -> np.ndarray:
    """Return the mean shape, about as far from ``shape`` as the nearest start of a search will be."""
    size = np.sqrt(np.ptp(shape, axis=0).prod()) * np.array([1.05, 0.95])
    centre = (shape.min(axis=0) + shape.max(axis=0)) / 2 + size * rng.normal(0, 0.09 * spread, 2)
    return frame.shape_at(centre, size * np.exp(rng.normal(0, 0.12 * spread) + rng.normal(0, 0.03, 2)))


def _regress(
    view: tuple[int, int, bool], features: np.ndarray, wanted: np.ndarray, folds: np.ndarray, ridge: float
) -> tuple[Stage, np.ndarray]:
    """Return a stage, and the moves of one that never saw the patient, so that the next meets realistic errors."""
    centre, bias = features.mean(axis=0), wanted.mean(axis=0)
    features -= centre
    directions = np.linalg.eigh(np.cov(wanted.T))[1].T[::-1][:_RANK].astype(np.float32)
    scores = (wanted - bias).astype(np.float32) @ directions.T
    gram, cross = features.T @ features, features.T @ scores
    gram[np.diag_indices_from(gram)] += ridge * len(features)
    weights, unseen = _solve(gram, cross), np.empty_like(scores)
    for fold in np.unique(folds):
        held = features[folds == fold]
        unseen[folds == fold] = held @ _solve(gram - held.T @ held, cross - held.T @ scores[folds == fold])
    stage = Stage(np.array(view), weights, directions, bias - centre @ weights @ directions)
    return stage, unseen @ directions + bias


def _solve(gram: np.ndarray, cross: np.ndarray) -> np.ndarray:
    return linalg.cho_solve(linalg.cho_factor(gram, check_finite=False), cross, check_finite=False)


def _learn_judges(
    frame: Frame, stages: Sequence[Stage], examples: Sequence[Example], progress: Progress
) -> tuple[Perceptron, Perceptron]:
    """Train on where the coarse stages end: on films as they are, mirrored, turned, negative, and without a chest."""
    rng, rows, verdicts = np.random.default_rng(0), [], []
    for done, example in enumerate(examples):
        progress(done / len(examples), "Learning to judge a fit")
        for film, shape, spread, is_mirrored in _trials(example, rng):
            points = _start(frame, shape, rng, spread)
            for stage in stages:
                points = stage.advance(frame, film, points)
            error = 1.0 if is_mirrored is None else _box_error(points, shape)
            if not _GOOD_ERROR < error < _BAD_ERROR:
                rows.append(frame.overview(film, points, *JUDGE_VIEW))
                verdicts.append((error <= _GOOD_ERROR, bool(is_mirrored)))
    features, (good, mirrored) = np.stack(rows), np.array(verdicts).T
    return (
        train_perceptron(features, good, (32,), epochs=10, batch=128, rate=1e-3, decay=0.5),
        train_perceptron(features[good], mirrored[good], (16,), epochs=10, batch=128, rate=1e-3, decay=0.5),
    )


def _trials(example: Example, rng: np.random.Generator) -> Iterator[tuple[Film, np.ndarray, float, bool | None]]:
    """Yield a film, where its chest is, how far off to start and whether it is mirrored, or None without a chest."""
    film, shape = example.film(), example.landmarks(STANDARD)
    yield film, shape, 1.0, False
    yield film, shape, 3.5, False
    yield Film(film.pixels[:, ::-1]), shape * (-1, 1) + (film.size[0], 0), 1.0, True
    turns, is_negative = divmod(int(rng.integers(1, 8)), 2)
    wrong = np.rot90(1 - film.pixels if is_negative else film.pixels, turns)
    if rng.random() < 0.25:
        wrong = clouds(wrong.shape, int(2 ** rng.uniform(1, 8)), rng).clip(*np.sort(rng.normal(0, 2, 2)))
    yield Film(wrong), shape / film.size * wrong.shape[::-1], 1.5, None


def _box_error(points: np.ndarray, shape: np.ndarray) -> float:
    """Return how far the sides of the lungs' box lie from the true ones, as a share of the chest."""
    found, true = (np.percentile(each[STANDARD.lungs], (3, 97), axis=0) for each in (points, shape))
    return float(np.sqrt(((found - true) ** 2).mean())) / STANDARD.chest_size(shape)
