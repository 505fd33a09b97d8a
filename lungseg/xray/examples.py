"""What training learns from: films with their landmarks, and varied copies of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lungseg.progress import Progress, span
from lungseg.xray.film import Film
from lungseg.xray.layout import FINEST, Layout
from lungseg.xray.variation import random_warp, varied


@dataclass(frozen=True)
class Example:
    case: int
    """Copies of one patient share this number."""
    points: np.ndarray
    """In the finest layout."""
    pixels: np.ndarray | None
    """Half precision, since thousands are held. None for a mask without its radiograph."""

    def landmarks(self, layout: Layout) -> np.ndarray:
        return layout.convert(self.points, FINEST)

    def film(self) -> Film:
        assert self.pixels is not None
        return Film(self.pixels)


def with_copies(originals: Sequence[Example], copies: int, progress: Progress | None = None) -> list[Example]:
    """Return the originals, then a varied copy of each, then another and so on."""
    report, examples = span(progress), list(originals)
    for done, (copy, index) in enumerate(np.ndindex(copies, len(originals))):
        report(done / (copies * len(originals)), "Varying the cases")
        original = originals[index]
        rng = np.random.default_rng((original.case, copy))
        if original.pixels is None:
            examples.append(Example(original.case, random_warp(original.points, rng).apply(original.points), None))
        else:
            film, points = varied(original.film(), original.points, rng)
            examples.append(Example(original.case, points, film.pixels.astype(np.float16)))
    return examples
