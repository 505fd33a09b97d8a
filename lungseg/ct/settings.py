"""What a user can change about ``segment_lungs``."""

from dataclasses import dataclass

from lungseg.errors import InputError

THRESHOLDS = ("otsu", "iterative")


@dataclass(frozen=True)
class LungSettings:
    threshold: str = "otsu"
    """How the level between air and tissue is found: "otsu" or "iterative"."""
    median_filter: bool = False
    """Filter noise before thresholding."""
    recover_tissue: bool = True
    """Fit the shape model and keep the dense tissue inside it. False gives the pre-segmentation alone."""
    use_network: bool = True
    """False gives the paper's method alone: the shape model, fitted to the pre-segmentation."""

    def __post_init__(self) -> None:
        if self.threshold not in THRESHOLDS:
            raise InputError(f"Unknown threshold {self.threshold!r}. Choose {' or '.join(THRESHOLDS)}.")
