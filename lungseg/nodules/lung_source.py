"""The lungs that a lesion's outline may need. They are segmented only for a mass on the wall, and only once."""

from collections.abc import Iterator
from contextlib import suppress

import SimpleITK as sitk

from lungseg.ct.from_labels import LungsChoice, plain_lungs, with_solid_tissue
from lungseg.ct.result import FITTED_METHODS, IMPORTED, LungResult
from lungseg.ct.segment import segment_lungs
from lungseg.errors import InputError
from lungseg.progress import Progress


class LungSource:
    def __init__(self, image: sitk.Image, given: LungsChoice | None = None) -> None:
        self.image = image
        self.given = None if given is None else plain_lungs(image, given)
        self.segmented: LungResult | None = None
        """The shape model's lungs, once they were needed. It stays None for a crop without a whole lung."""
        self._was_segmented = False

    def for_masses(self, progress: Progress | None = None) -> Iterator[LungResult]:
        """Yield the given lungs, and then the shape model's, since other tools leave a mass on the wall out."""
        given = self.given
        if given is not None:
            is_plain = given.method == IMPORTED and "recovered" not in given.masks
            yield with_solid_tissue(self.image, given) if is_plain else given
        if given is None or given.method not in FITTED_METHODS:
            if not self._was_segmented:
                with suppress(InputError):
                    self.segmented = segment_lungs(self.image, progress=progress)
                self._was_segmented = True
            if self.segmented is not None:
                yield self.segmented
