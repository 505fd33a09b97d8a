"""Training a lung model on a user's own cases."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from lungseg.ct.cases import check_both_lungs, lungs_of_mask
from lungseg.ct.correspondence import LungTemplate, register_lungs
from lungseg.ct.learn import grey_profiles, joint_mesh, learn_model, learn_profiles
from lungseg.ct.model import LungModel, shipped_model
from lungseg.ct.presegment import presegment
from lungseg.ct.scale import WORKING_SPACING_MM
from lungseg.errors import InputError
from lungseg.imaging.cases import TrainingCase, check_enough, counted
from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import check_ct
from lungseg.imaging.working_grid import to_working_grid
from lungseg.progress import Progress, span
from lungseg.shape.model import case_errors
from lungseg.shape.training import TrainingResult, TrainingSettings, training_record
from lungseg.threads import one_blas_thread, thread_count

_LEAST_SCANS_FOR_PROFILES = 3  # Fewer would teach the grey values of one scanner.
_MOST_CASES_IN_MEMORY = 8  # Each holds a whole CT, so more cores must not mean more memory.


@dataclass(frozen=True)
class Example:
    """What one case contributes."""

    name: str
    landmarks: np.ndarray
    profiles: np.ndarray | None
    warnings: tuple[str, ...] = ()


def train_lung_model(
    cases: Sequence[TrainingCase],
    settings: TrainingSettings | None = None,
    progress: Progress | None = None,
    *,
    keep_names: bool = False,
) -> TrainingResult[LungModel]:
    """Unusable cases are skipped with a warning. Case names, which may name patients, are stored only if asked."""
    settings, shipped = settings or TrainingSettings(), shipped_model()
    check_enough(len(cases), [])
    with one_blas_thread():
        outcomes = list(measure_cases(cases, shipped.templates, span(progress, 0, 0.85)))
    examples = [outcome for outcome in outcomes if isinstance(outcome, Example)]
    skipped = [outcome for outcome in outcomes if isinstance(outcome, str)]
    check_enough(len(examples), skipped)

    grey = [example.profiles for example in examples if example.profiles is not None]
    if len(grey) >= _LEAST_SCANS_FOR_PROFILES:
        profiles, notes = learn_profiles(np.stack(grey), shipped.mesh), []
    else:
        profiles = shipped.profiles
        notes = [
            f"Fewer than {_LEAST_SCANS_FOR_PROFILES} cases have a CT, so the model keeps the shipped grey profiles."
        ]
    names = tuple(example.name for example in examples)
    provenance = training_record("lungseg train-ct", settings, names, notes, keep_names=keep_names)
    landmarks = np.stack([example.landmarks for example in examples])
    model = learn_model(landmarks, shipped.templates, profiles, settings, provenance, span(progress, 0.85, 1))
    taken = counted(text for example in examples for text in example.warnings)
    return TrainingResult(model, names, case_errors(model.sparse_error_mm), (*skipped, *taken, *notes))


def measure_cases(
    cases: Sequence[TrainingCase], templates: list[LungTemplate], progress: Progress | None = None
) -> Iterator[Example | str]:
    """Yield each case's landmarks and profiles, or why it was skipped."""
    report, pool = span(progress), ThreadPoolExecutor(min(thread_count(), _MOST_CASES_IN_MEMORY))
    try:
        for done, outcome in enumerate(pool.map(partial(_example_or_reason, templates=templates), cases), 1):
            report(done / len(cases), f"Placing landmarks, case {done} of {len(cases)}")
            yield outcome
    finally:
        pool.shutdown(cancel_futures=True)


def _example_or_reason(case: TrainingCase, templates: list[LungTemplate]) -> Example | str:
    try:
        return _example(case, templates)
    except InputError as error:
        return case.skipped(error)


def _example(case: TrainingCase, templates: list[LungTemplate]) -> Example:
    mask, ct, warnings = case.read()
    if ct is None:
        if mask is None:
            raise InputError("it has neither a mask nor a CT")
        return Example(case.name, register_lungs(templates, *lungs_of_mask(mask)), None, warnings)
    ct = check_ct(ct)[0]
    if mask is None:
        scan = presegment(ct)
        if not scan.is_human_sized:
            raise InputError("its chest is too small to be a person's")
        check_both_lungs(scan.lungs)
        landmarks, hu, grid = register_lungs(templates, scan.lungs, scan.grid), scan.hu, scan.grid
    else:
        landmarks = register_lungs(templates, *lungs_of_mask(mask))
        hu, grid = to_working_grid(ct, WORKING_SPACING_MM)
        if Grid.of(ct).holds(landmarks, -5).mean() < 0.9:
            raise InputError("its mask does not lie on its CT")
    return Example(case.name, landmarks, grey_profiles(hu, grid, landmarks, joint_mesh(templates)), warnings)
