"""Training a radiograph model on a user's own cases."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from PIL import Image

from lungseg.errors import InputError
from lungseg.imaging.cases import TrainingCase, check_enough, counted
from lungseg.progress import Progress, span
from lungseg.shape.model import ShapeModel, case_errors
from lungseg.shape.procrustes import align
from lungseg.shape.training import TrainingResult, training_record
from lungseg.xray.examples import Example, with_copies
from lungseg.xray.landmarks import landmarks_of_mask
from lungseg.xray.layout import FINEST, HEART_OUTLINE, Layout
from lungseg.xray.learn import learn_appearance, learn_model
from lungseg.xray.model import XrayModel, shipped_model
from lungseg.xray.prepare import Plane, working_plane
from lungseg.xray.settings import XrayTrainingSettings

LEAST_FILMS_FOR_APPEARANCE = 50  # Fewer would teach the look of single patients.
_EXAMPLES_FOR_APPEARANCE = 3200  # Varied copies fill the films up to this number, whatever the cohort's size.
_COPIES_FOR_SHAPES = 8  # They give a few masks enough modes.
_MASK_SIDE = 768  # It is finer than the film, so that the landmarks lose nothing.
_HEART_GUESS_NOISE = 2.0  # This error of the lungs' landmarks keeps the guessed heart near the mean.


def train_xray_model(
    cases: Sequence[TrainingCase],
    settings: XrayTrainingSettings | None = None,
    progress: Progress | None = None,
    *,
    keep_names: bool = False,
) -> TrainingResult[XrayModel]:
    """Unusable cases are skipped with a warning. Case names, which may name patients, are stored only if asked."""
    settings = settings or XrayTrainingSettings()
    names, originals, skipped = read_examples(cases, span(progress, 0, 0.1))
    originals, notes = _with_hearts(originals)
    films = [example for example in originals if example.pixels is not None]
    if len(films) >= LEAST_FILMS_FOR_APPEARANCE:
        examples = with_copies(films, copies_for_appearance(len(films)), span(progress, 0.1, 0.25))
        appearance, kept = learn_appearance(examples, span(progress, 0.25, 0.85)), None
        examples = originals + examples[len(films) :]
    else:
        kept = shipped_model()
        appearance, examples = kept.appearance, with_copies(originals, _COPIES_FOR_SHAPES, span(progress, 0.1, 0.25))
        notes.append(
            f"Fewer than {LEAST_FILMS_FOR_APPEARANCE} cases have a radiograph, so the model has your shapes "
            "and keeps what the shipped model knows of grey levels."
        )
    provenance = training_record("lungseg train-xray", settings, names, notes, keep_names=keep_names)
    model = learn_model(examples, appearance, settings, provenance, span(progress, 0.25 if kept else 0.85, 1), kept)
    return TrainingResult(model, tuple(names), case_errors(model.sparse_error), (*skipped, *notes))


def copies_for_appearance(films: int) -> int:
    return max(1, round(_EXAMPLES_FOR_APPEARANCE / films) - 1)


def read_examples(
    cases: Sequence[TrainingCase], progress: Progress | None = None
) -> tuple[list[str], list[Example], list[str]]:
    """Return the names and examples of the usable cases, and warnings about their labels and about the others."""
    report, names, examples, skipped = span(progress), [], [], []
    taken: list[str] = []
    for done, case in enumerate(cases):
        report(done / len(cases), f"Placing landmarks, case {done + 1} of {len(cases)}")
        try:
            mask, image, warnings = case.read()
            examples.append(_example(done, mask, image))
            taken += warnings
            names.append(case.name)
        except InputError as error:
            skipped.append(case.skipped(error))
    check_enough(len(examples), skipped)
    return names, examples, skipped + counted(taken)


def _example(number: int, mask: sitk.Image | None, image: sitk.Image | None) -> Example:
    if mask is None:
        raise InputError("it has no mask")
    labels = Plane.of(mask)
    if image is None:
        return Example(number, _landmarks(labels, labels.upright().resized(_MASK_SIDE)), None)
    picture = Plane.of(image)
    if np.array_equal(labels.size, picture.size) and 2 in (mask.GetDimension(), image.GetDimension()):
        labels = Plane(labels.pixels, picture.to_lps)  # A picture file has no geometry to go by.
    elif mask.GetDimension() == 2:
        raise InputError("its mask and its radiograph differ in size")
    film = working_plane(picture)
    points = _landmarks(labels, film)
    if (points[FINEST.lungs] < -0.1 * film.size).any() or (points[FINEST.lungs] > 1.1 * film.size).any():
        raise InputError("its mask does not lie on its radiograph")
    return Example(number, points, film.pixels.astype(np.float16))


def _landmarks(labels: Plane, onto: Plane) -> np.ndarray:
    small = labels.resized(_MASK_SIDE, Image.Resampling.NEAREST).upright()
    return onto.points(small.lps(landmarks_of_mask(small.pixels)))


def _with_hearts(examples: list[Example]) -> tuple[list[Example], list[str]]:
    """A mask without a heart gets the one that the shipped model expects between its lungs."""
    missing = [np.isnan(example.points).any() for example in examples]
    if not any(missing):
        return examples, []
    model = shipped_model()
    filled = [
        replace(example, points=_expected_heart(example.points, model.shapes, model.layout)) if lacks else example
        for example, lacks in zip(examples, missing, strict=True)
    ]
    return filled, [f"{sum(missing)} masks have no heart (label 3), so theirs was estimated from the lungs' outlines."]


def _expected_heart(points: np.ndarray, shapes: ShapeModel, layout: Layout) -> np.ndarray:
    lungs = layout.convert(np.nan_to_num(points), FINEST)[layout.lungs]
    pose = align(shapes.mean[layout.lungs], lungs)
    modes = shapes.modes[:, layout.lungs].reshape(len(shapes.modes), -1)
    system = modes @ modes.T + np.diag(_HEART_GUESS_NOISE**2 / shapes.variances)
    coefficients = np.linalg.solve(system, modes @ (pose.undo(lungs) - shapes.mean[layout.lungs]).ravel())
    expected = FINEST.convert(pose.apply(shapes.shape(coefficients)), layout)
    return np.vstack([points[FINEST.lungs], expected[FINEST.organs[HEART_OUTLINE]]])
