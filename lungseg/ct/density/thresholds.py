"""The limits between the classes of lung density. Importing this loads nothing heavy."""

from dataclasses import dataclass

from lungseg.errors import InputError

LOWEST_HU, HIGHEST_HU = -1023, 3071  # A limit must have some of the 12-bit scale below it.
AERATION_CLASSES = ("over_inflated", "normally_aerated", "poorly_aerated", "non_aerated")


@dataclass(frozen=True)
class DensityThresholds:
    """Whole Hounsfield units. A voxel on a limit between two aeration classes belongs to the denser one."""

    laa_hu: int = -950
    """Low attenuation is what lies under this. LAA-950 and LAA-856 are always given as well."""
    haa_from_hu: int = -600
    haa_to_hu: int = -250
    """High attenuation includes both ends."""
    normally_aerated_hu: int = -900
    poorly_aerated_hu: int = -500
    non_aerated_hu: int = -100
    """Each aeration class begins at its value. What is darker than normally aerated lung is over-inflated."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value not in range(LOWEST_HU, HIGHEST_HU + 1):
                raise InputError(f"{name} must be a whole number from {LOWEST_HU} to {HIGHEST_HU} HU, not {value!r}.")
            object.__setattr__(self, name, int(value))
        if self.haa_from_hu > self.haa_to_hu:
            raise InputError("The range of high attenuation must begin at its lower end.")
        if not self.normally_aerated_hu < self.poorly_aerated_hu < self.non_aerated_hu:
            raise InputError("The limits must rise from normally aerated over poorly aerated to non-aerated lung.")

    @property
    def aeration_limits_hu(self) -> tuple[int, int, int]:
        return self.normally_aerated_hu, self.poorly_aerated_hu, self.non_aerated_hu
