"""From an image as it is stored to a small upright film, and back."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from PIL import Image

from lungseg.errors import InputError
from lungseg.xray.film import stretched

FILM_SIDE = 512  # The training films have this size.
_LEAST_SIDE = 48  # A smaller picture is an icon.
_MOST_ELONGATION = 4  # No film of a chest is so narrow.
_BORDER_CONTRAST = 0.03  # A row that varies less is a blank margin.
_AIR_AND_TISSUE_HU = ((-1050, -750), (-150, 150))
_LEAST_CT_SHARE = 0.15  # A CT slice has at least this share in each of those ranges.
_LEFT_LPS = np.array([1.0, 0.0, 0.0])
# Pictures lie in the axial plane with the feet towards posterior, and true projections in the coronal plane.
_DOWN_LPS = np.array([0.0, 1.0, -1.0])


@dataclass(frozen=True)
class Plane:
    """The pixels of a 2D image or of a volume with one slice, and where they lie in the patient."""

    pixels: np.ndarray
    to_lps: np.ndarray
    """(3, 3): from (x, y, 1), with the first pixel's centre at (0.5, 0.5), to LPS."""

    @classmethod
    def of(cls, image: sitk.Image) -> "Plane":
        """Return a view of the image's memory, which must outlive it."""
        wide, dimension = plane_axes(image), image.GetDimension()
        pixels = sitk.GetArrayViewFromImage(image).reshape(*(image.GetSize()[axis] for axis in wide[::-1]), -1)
        axes = (np.reshape(image.GetDirection(), (dimension, -1)) * image.GetSpacing()).T[wide]
        to_lps = np.vstack([axes, image.GetOrigin() - axes.sum(axis=0) / 2])[:, :3]
        grey = pixels[..., 1 if pixels.shape[2] > 2 else 0]  # Green stands for the grey of a colour picture.
        return cls(grey, np.pad(to_lps, ((0, 0), (0, 3 - to_lps.shape[1]))))

    @property
    def size(self) -> np.ndarray:
        return np.array(self.pixels.shape[::-1])

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.to_lps[:2], axis=1)

    def lps(self, points: np.ndarray) -> np.ndarray:
        return points @ self.to_lps[:2] + self.to_lps[2]

    def points(self, lps: np.ndarray) -> np.ndarray:
        """Return the nearest points of the plane."""
        return (lps - self.to_lps[2]) @ np.linalg.pinv(self.to_lps[:2])

    def part(self, rows: slice, columns: slice) -> "Plane":
        """Cropped or flipped, and still in its place."""
        (left, _, across), (top, _, down) = columns.indices(self.size[0]), rows.indices(self.size[1])
        corner = self.lps(np.array([left + (across < 0), top + (down < 0)]))
        return Plane(self.pixels[rows, columns], np.vstack([self.to_lps[:2] * [[across], [down]], corner]))

    def transposed(self) -> "Plane":
        return Plane(self.pixels.T, self.to_lps[[1, 0, 2]])

    def mirrored(self) -> "Plane":
        return self.part(slice(None), slice(None, None, -1))

    def turned(self, quarters: int) -> "Plane":
        return self.mirrored().transposed().turned(quarters - 1) if quarters else self

    def rotated(self, degrees: float) -> "Plane":
        """Return a plane of square pixels turned anticlockwise on a larger, black canvas, and still in its place."""
        picture = Image.fromarray(np.ascontiguousarray(self.pixels, np.float32))
        pixels = np.asarray(picture.rotate(degrees, Image.Resampling.BILINEAR, expand=True))
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        axes = np.array([[cos, sin], [-sin, cos]]) @ self.to_lps[:2]
        whole = Plane(pixels, np.vstack([axes, self.lps(self.size / 2) - np.array(pixels.shape[::-1]) / 2 @ axes]))
        return whole.part(*_picture_box(pixels))

    def upright(self) -> "Plane":
        """Turn the plane so that x runs to the patient's left and y to the feet, as far as the header tells."""
        leftward = np.abs(self.to_lps[:2] @ _LEFT_LPS) / self.spacing
        plane = self.transposed() if leftward[1] > leftward[0] else self
        across, down = (
            -1 if axis @ way < 0 else 1 for axis, way in zip(plane.to_lps, (_LEFT_LPS, _DOWN_LPS), strict=False)
        )
        return plane.part(slice(None, None, down), slice(None, None, across))

    def resized(self, side: int, resampling: Image.Resampling = Image.Resampling.BILINEAR) -> "Plane":
        """Resample the plane to square pixels, at most ``side`` of them each way."""
        extent = self.size * self.spacing
        size = np.maximum(np.rint(extent / max(extent.max() / side, self.spacing.min())), 1).astype(int)
        picture = Image.fromarray(np.ascontiguousarray(self.pixels, np.float32))
        small = picture.resize((int(size[0]), int(size[1])), resampling, reducing_gap=1.0)
        return Plane(np.asarray(small), self.to_lps * np.append(self.size / size, 1)[:, None])


def plane_axes(image: sitk.Image) -> list[int]:
    """Return the two axes along which a radiograph has more than one pixel."""
    sides = {axis: side for axis, side in enumerate(image.GetSize()) if side > 1}
    if len(sides) > 2:
        raise InputError(
            f"This image has {min(sides.values())} slices, so it is not a radiograph. "
            "For a CT use 'lungseg lungs'; for a radiograph choose one 2D picture."
        )
    if len(sides) < 2 or min(sides.values()) < _LEAST_SIDE:
        raise InputError(f"The image is too small for a radiograph: it needs {_LEAST_SIDE} pixels each way.")
    return list(sides)


def working_plane(plane: Plane) -> Plane:
    """Upright by the header, without blank borders, small, and with grey levels from 0 to 1."""
    step = max(1, int(plane.size.max()) // 256)
    coarse = plane.pixels[::step, ::step].astype(np.float32)
    low, high = _grey_range(coarse[np.isfinite(coarse)])
    rows, columns = _picture_box(stretched(np.nan_to_num(coarse, nan=low, posinf=high, neginf=low)))
    cropped = plane.part(*(slice(axis.start * step, axis.stop * step) for axis in (rows, columns)))
    if cropped.pixels.dtype.kind == "f":
        cropped = Plane(np.fmin(np.fmax(cropped.pixels, low), high), cropped.to_lps)
    small = cropped.resized(FILM_SIDE).upright()
    if small.size.max() > _MOST_ELONGATION * small.size.min():
        raise InputError("The picture is a narrow strip, not a chest radiograph. Check the image and its pixel size.")
    return Plane(stretched(small.pixels), small.to_lps)


def _grey_range(values: np.ndarray) -> tuple[float, float]:
    if not values.size or values.min() == values.max():
        raise InputError("The image is blank. Choose a frontal chest radiograph.")
    if all(((values >= low) & (values <= high)).mean() > _LEAST_CT_SHARE for low, high in _AIR_AND_TISSUE_HU):
        raise InputError("This is one slice of a CT, not a radiograph. Give the whole series to 'lungseg lungs'.")
    return float(values.min()), float(values.max())


def _picture_box(coarse: np.ndarray) -> tuple[slice, slice]:
    """Leaves out rows and columns of one grey level, but for a few letters, from each edge inwards."""
    box = [slice(0, side) for side in coarse.shape]
    for axis in (0, 1, 0, 1):
        low, high = np.percentile(coarse[box[0], box[1]], (4, 96), axis=1 - axis)
        busy = np.flatnonzero(high - low > _BORDER_CONTRAST)
        if len(busy) > len(low) // 8:
            box[axis] = slice(box[axis].start + max(busy[0] - 2, 0), box[axis].start + min(busy[-1] + 3, len(low)))
    return box[0], box[1]
