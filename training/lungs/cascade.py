"""Training the cascade, each stage on the answers of those before it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import expit, logit

from lungseg.ct.recovery.cascade import STAGES, Cascade, Networks, Question
from lungseg.ct.recovery.features import FitView
from lungseg.imaging.masks import dilate
from lungseg.imaging.resample import halve
from lungseg.learning.perceptron import Perceptron, train_perceptron
from lungseg.progress import Progress, span
from lungseg.threads import side_by_side
from training.lungs.examples import PaintedScan

_VOXELS_A_SCAN = {"find": 2200, "grow": 1800, "outline": 1800}
_HIDDEN = {"find": (64, 32), "grow": (96, 48), "outline": (64, 32)}
_EPOCHS = 10
_MOST_DOUBT = 4.0
"""Log odds."""


def train_cascade(examples: Sequence[PaintedScan], progress: Progress | None = None, seed: int = 0) -> Networks:
    report = span(progress)
    networks: dict[str, Perceptron] = {}
    pupils = [_Pupil(example, np.random.default_rng([seed, number])) for number, example in enumerate(examples)]
    for number, stage in enumerate(STAGES):
        report(number / len(STAGES), f"Training the '{stage}' network")
        rows = side_by_side(partial(_Pupil.rows, stage=stage, networks=networks), pupils)
        features, labels = (np.concatenate(part) for part in zip(*(row for row in rows if len(row[1])), strict=True))
        networks[stage] = train_perceptron(features, labels, _HIDDEN[stage], epochs=_EPOCHS, decay=0.01, seed=seed)
    return networks


class _Pupil:
    """One example's way through the stages."""

    question: Question

    def __init__(self, example: PaintedScan, random: np.random.Generator) -> None:
        self.example, self.fit, self.random = example, example.fit, random

    def rows(self, stage: str, networks: Networks) -> tuple[np.ndarray, np.ndarray]:
        """A sample of the features and labels that this stage meets."""
        cascade = Cascade(self.example.search)
        if stage == "find":
            self.question = cascade.find(FitView(cascade.around, self.fit))
        elif stage == "grow":
            # Real lesions look less familiar than painted ones, so this stage must cope with a doubtful first answer.
            doubt = np.float32(self.random.choice([0, self.random.uniform(-1, _MOST_DOUBT)]))
            belief = expit(logit(self.question.answer(networks["find"])) - doubt)
            self.fit = cascade.released(self.fit, belief)
            self.question = cascade.grow(FitView(cascade.around, self.fit), belief)
        else:
            self.question = cascade.outline(FitView(cascade.around, self.fit), self.question.answer(networks["grow"]))
        labels = _truth(self.example, fine=stage == "outline")[*self.question.voxels.T]
        chosen = self.random.permutation(len(labels))[: max(len(labels) // 8, _VOXELS_A_SCAN[stage])]
        return self.question.features[chosen], labels[chosen]


def _truth(example: PaintedScan, *, fine: bool) -> np.ndarray:
    """The lesions, and the lung beside them that the pre-segmentation lost."""
    truth = example.lesions | example.lungs & dilate(example.lesions, 2)
    if fine:
        return truth
    unsettled = example.search.scan.lungs == 0
    return 2 * halve((truth & unsettled).view(np.uint8)) > halve(unsettled.view(np.uint8))
