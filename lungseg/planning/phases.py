"""The phases of a 4D CT. Each is read only when it is needed, because ten of them would fill the memory."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.imaging.formats import VOLUME_SUFFIXES, format_of
from lungseg.imaging.grid import Grid
from lungseg.imaging.nifti_file import nifti_pair
from lungseg.imaging.read import Scan, files_of, read_file, read_scan, read_series
from lungseg.imaging.visit import MismatchError, VisitHeader
from lungseg.notices import Notice

if TYPE_CHECKING:
    from lungseg.imaging.dicom_series import Series

_PERCENT = re.compile(r"(?<![\d.])(\d{1,3})(?:\.\d+)?\s*%")
# A scanner exports these beside the phases, on the same grid.
_SUMMARY = re.compile(
    r"(?<![a-z])(t?-?mip|t?-?min-?ip|t?-?maxip|aip|ave|avg|average|ave-?ip|mean)(?![a-z])", re.IGNORECASE
)
_SPARE_SLICES = np.array([-2, 1])  # Interpolation needs a slice beyond each end.
_SAME_DEPTH_MM = 0.01  # Headers round positions by less.


@dataclass(frozen=True)
class Phase:
    read: Callable[[], Scan]
    name: str = ""
    """Its place in the breath, such as "30%", if the source tells."""
    files: tuple[Path, ...] = ()
    series: "Series | None" = None

    def near(self, points_lps: np.ndarray) -> "Phase":
        """Return a phase that decodes only the DICOM slices between these points. The outermost are repeated."""
        if self.series is None:
            return self
        frames, normal = self.series.frames, self.series.layout.axes[:, 2]
        depths, wanted = np.array([each.position_lps for each in frames]) @ normal, points_lps @ normal
        first, last = (np.searchsorted(depths, [wanted.min(), wanted.max()]) + _SPARE_SLICES).clip(0, len(frames) - 1)
        sources = (frames[min(max(index, first), last)] for index in range(len(frames)))
        kept = (replace(a, path=b.path, index=b.index, rescale=b.rescale) for a, b in zip(frames, sources, strict=True))
        return Phase(partial(read_series, replace(self.series, frames=tuple(kept))), self.name, self.files)


PhaseSource: TypeAlias = Phase | sitk.Image | str | os.PathLike[str]


def phases_of(sources: PhaseSource | Iterable[PhaseSource], *, named: bool = True) -> list[Phase]:
    """Return the phases in images, files and folders, of which each may hold one or all.

    If ``named``, they are numbered from 1 unless each has a percentage of its own.
    """
    given = [sources] if isinstance(sources, Phase | sitk.Image | str | os.PathLike) else list(sources)
    phases = [phase for each in given for phase in _phases_in(each)]
    if not phases:
        raise InputError("No phases were given. Give the CTs of a 4D scan.")
    if not named or len({each.name for each in phases} - {""}) == len(phases):
        return phases
    return [replace(each, name=str(number)) for number, each in enumerate(phases, 1)]


def chosen_phase(phases: Sequence[Phase], wanted: str | None, source: Path) -> Scan | None:
    """Read the first phase, or the one that is ``wanted`` as a series or by its name. None if that is no phase."""
    from lungseg.imaging.dicom_series import choose_series

    if wanted is None:
        return phases[0].read()
    if named := [
        each for each in phases_of(phases) if each.name == wanted and (each.name[-1] == "%" or not each.series)
    ]:
        return named[0].read()
    try:
        series = choose_series([each.series for each in phases if each.series], wanted, source)
    except InputError:
        return None
    return read_series(series)


def percent_in(text: str) -> str:
    """Return the phase that a description names. Nothing else of it is kept, since it may name the patient."""
    return f"{int(found[1])}%" if (found := _PERCENT.search(text)) else ""


def is_summary(description: str) -> bool:
    """Tell the average or the projection of the phases from a phase."""
    return bool(_SUMMARY.search(description))


def check_phase(name: str, phase: sitk.Image, ct: Grid, headers: Sequence[VisitHeader], insist: bool) -> list[str]:
    """Refuse a phase on another grid, or with another patient's header. Returns the doubts that were overruled."""
    doubt = ""
    if listed := " and ".join(headers[0].differences(headers[1])):
        doubt = f"Phase {name} looks like another patient's: its header differs from the CT's in the {listed}."
    elif headers[0].is_elsewhere(headers[1]):
        doubt = f"Phase {name} is of another scan: it has another frame of reference than the CT."
    overruled = doubted(doubt, insist) if doubt else []
    own, wanted = Grid.of(phase).upright()[0], ct.upright()[0]
    if not own.matches(wanted):
        sizes = [" x ".join(map(str, each.shape[::-1])) for each in (own, wanted)]
        how = "it has {} voxels, and the CT has {}".format(*sizes)
        how = how if own.shape != wanted.shape else "it has another position, voxel spacing or orientation"
        raise InputError(f"Phase {name} is not on the CT's grid: {how}. Take the CT and its phases from one 4D scan.")
    return overruled


def doubted(text: str, insist: bool) -> list[str]:
    if not insist:
        raise MismatchError(text)
    return [Notice(f"{text} It was used nevertheless.", "phase-mismatch")]


def _phases_in(source: PhaseSource) -> Iterator[Phase]:
    if isinstance(source, Phase):
        yield source
    elif isinstance(source, sitk.Image):
        yield from _volumes_of(source, ())
    elif (path := Path(source)).is_dir() or (content := format_of(nifti_pair(path)[0])) == "DICOM":
        yield from _dicom_phases(path)
    elif content == "zip":
        yield Phase(partial(_read_zip, path), files=(path,))
    elif _is_one_volume(path):
        yield Phase(partial(read_scan, path), files=files_of(path))
    else:
        yield from _volumes_of(read_file(path), files_of(path))


def _read_zip(path: Path) -> Scan:
    try:
        return read_scan(path)
    except InputError as error:
        raise InputError(f"{path} does not hold exactly one phase that can be read. Unpack it first.") from error


def _is_one_volume(path: Path) -> bool:
    """Read the header alone. What is wrong with a file is said when it is read."""
    from lungseg.imaging.volume_file import read_volume_file

    if (content := format_of(nifti_pair(path)[0])) in ("NRRD", "MetaImage"):
        header = read_volume_file(path, content, size_only=True)
        assert isinstance(header, sitk.ImageFileReader)
    else:
        header = sitk.ImageFileReader()
        header.SetImageIO("NiftiImageIO")
        header.SetFileName(str(path))
        try:
            header.ReadImageInformation()
        except (RuntimeError, TypeError):
            return True
    return bool(np.prod(header.GetSize()[3:]) * header.GetNumberOfComponents() == 1)


def _volumes_of(image: sitk.Image, files: tuple[Path, ...]) -> Iterator[Phase]:
    """A 4D NIfTI file has a fourth axis, and the sequences of Slicer are read as components."""

    def volume(index: int) -> Scan:
        if image.GetDimension() == 4:
            return Scan(image[:, :, :, index], files)
        return Scan(sitk.VectorIndexSelectionCast(image, index) if count > 1 else image, files)

    count = image.GetSize()[3] if image.GetDimension() == 4 else image.GetNumberOfComponentsPerPixel()
    return (Phase(partial(volume, index), files=files) for index in range(count))


def _dicom_phases(path: Path) -> list[Phase]:
    from lungseg.imaging.dicom_series import files_under, find_series  # pydicom is slow to import

    found, unreadable = find_series(files_under(path) if path.is_dir() else [path])
    if path.is_file() and found and not found[0].is_stack:  # One slice stands for its series.
        beside, unreadable = find_series(sorted(path.parent.glob("[!.]*")))
        found = [each for each in beside if each.layout.uid == found[0].layout.uid]
    if unreadable:
        raise InputError(f"{path} holds {len(unreadable)} damaged DICOM file(s). Copy the phases again.")
    stacks = [part for each in found if each.is_ct for part in _unmixed(each, path)]
    stacks = [each for each in stacks if not is_summary(f"{each.layout.description} {each.frames[0].technique[-2]}")]
    if not found and path.is_dir():
        endings = tuple(each for suffixes in VOLUME_SUFFIXES.values() for each in suffixes if each != ".img")
        names = (each for each in sorted(path.glob("[!.]*")) if each.name.lower().endswith((*endings, ".nii.gz")))
        if phases := [phase for each in names for phase in _phases_in(each)]:
            return phases
    if not stacks:
        raise InputError(f"{path} holds no phase of a CT. An average or a projection of the phases is none.")
    phases = [Phase(partial(read_series, e), percent_in(e.layout.description), e.files, e) for e in stacks]
    return sorted(phases, key=lambda each: int(each.name[:-1])) if all(each.name for each in phases) else phases


def _unmixed(series: "Series", path: Path) -> list["Series"]:
    """Where no tag tells the phases of a series apart, the slices at each position follow their numbers."""
    starts = np.flatnonzero(np.diff(series.offsets_mm[:, 2], prepend=-np.inf) > _SAME_DEPTH_MM)
    counts = set(np.diff(starts, append=len(series.frames)).tolist())
    if len(counts) > 1:
        raise InputError(f"The positions of the 4D series in {path} have unequal numbers of slices. Copy it again.")
    count = counts.pop()
    places = [sorted(series.frames[start : start + count], key=lambda each: each.number) for start in starts]
    return [replace(series, frames=frames) for frames in zip(*places, strict=True)]
