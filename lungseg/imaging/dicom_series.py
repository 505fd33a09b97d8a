"""Sorting DICOM files into series by their headers."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from lungseg.errors import InputError
from lungseg.imaging.formats import format_of

RADIOGRAPH_MODALITIES = ("CR", "DX", "RG", "XR")
_DERIVED_MODALITIES = ("SEG", "RTDOSE", "RTIMAGE")
IDENTITY_TAGS = ("PatientName", "PatientID", "PatientBirthDate", "StudyDate", "AccessionNumber")
_PHASE_TAGS = ("TemporalPositionIdentifier", "NominalPercentageOfCardiacPhase", "ConvolutionKernel")
_FRAME_PHASE_TAGS = ("FrameAcquisitionNumber", "TemporalPositionIndex", "StackID")
_SAME_POSITION_MM, _ROUNDED_POSITION_MM, _ROUNDING = 0.01, 0.15, 1e-3  # Headers round by up to these.
# Slices that cover more than this share of a volume a second time are another volume.
_MOST_OVERLAP = 1 / 3


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice or radiograph. ``index`` counts within a multi-frame file."""

    path: Path
    index: int
    instance_uid: str
    position_lps: tuple[float, ...] | None
    rescale: tuple[float, float]
    number: str
    space: tuple[str, ...]
    """The study, the frame of reference and, where the series has no UID, the folder."""
    phase: tuple[str, ...]
    """The acquisition number, and whatever else tells the volumes of one series apart."""
    technique: tuple[str, ...] = ("", "")
    """What ``technique_in`` returns."""


@dataclass(frozen=True)
class Layout:
    """What the frames of a series share. ``size`` and ``spacing_mm`` run along a row, then down a column."""

    uid: str
    modality: str
    size: tuple[int, int]
    spacing_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    number: str = field(compare=False)
    description: str = field(compare=False)
    identity: dict[str, str] = field(compare=False, repr=False)

    def matches(self, other: "Layout") -> bool:
        """Compare them within the rounding that scanners apply anew to each slice."""
        mine, theirs = (*self.spacing_mm, *self.orientation), (*other.spacing_mm, *other.orientation)
        alike = (self.uid, self.modality, self.size, len(mine)) == (other.uid, other.modality, other.size, len(theirs))
        return alike and all(abs(first - second) < _ROUNDING for first, second in zip(mine, theirs, strict=True))

    @property
    def axes(self) -> np.ndarray:
        """Unit vectors along a row, down a column and through the stack, as columns."""
        across, down = np.reshape(self.orientation, (2, 3))
        normal = np.cross(across, down)
        axes = np.column_stack([across, np.cross(normal, across), normal])
        return axes / np.linalg.norm(axes, axis=0)


@dataclass(frozen=True)
class Series:
    """A stack of slices in order along its normal, or a single picture."""

    layout: Layout
    frames: tuple[Frame, ...]

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(frame.path for frame in self.frames))

    @property
    def is_stack(self) -> bool:
        return len(self.frames) > 1

    @property
    def is_ct(self) -> bool:
        return self.is_stack and self.layout.modality == "CT"

    @property
    def is_radiograph(self) -> bool:
        return not self.is_stack and self.layout.modality in RADIOGRAPH_MODALITIES

    @property
    def offsets_mm(self) -> np.ndarray:
        """Each slice's position relative to the first, along the series' own axes."""
        positions = np.array([frame.position_lps for frame in self.frames])
        return (positions - positions[0]) @ self.layout.axes

    @property
    def mixes_volumes(self) -> bool:
        """Tell whether slices share a position, or zigzag as those of two interleaved volumes do."""
        steps = np.diff(self.offsets_mm, axis=0)
        turns = np.linalg.norm(np.diff(steps, axis=0), axis=1) > _ROUNDED_POSITION_MM + 0.2 * np.median(steps[:, 2])
        return bool(steps[:, 2].min() < _SAME_POSITION_MM or turns.sum() > max(8, _MOST_OVERLAP * len(turns)))


def files_under(folder: Path, skip: Path | None = None) -> Iterator[Path]:
    """Yield every file in a fixed order, without hidden ones and those in ``skip``. Linked folders are entered once."""
    seen = {skip.resolve()} if skip else set()
    seen.add(folder.resolve())
    for parent, folders, names in os.walk(folder, followlinks=True):
        fresh = {Path(parent, name).resolve(): name for name in sorted(folders) if not name.startswith(".")}
        folders[:] = [name for real, name in fresh.items() if real not in seen]
        seen.update(fresh)
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def find_series(files: Iterable[Path]) -> tuple[list[Series], list[Path]]:
    """Return the image series among ``files``, and the DICOM files that are too damaged to place."""
    groups: dict[tuple, dict[Layout, dict[tuple, Frame]]] = defaultdict(dict)
    unreadable = []
    for path in files:
        try:
            if not path.is_file() or (path.suffix.lower() != ".dcm" and format_of(path) != "DICOM"):
                continue
            for layout, frame in _frames_in(path):
                group = groups[layout.uid, layout.identity["PatientID"], layout.identity["PatientName"]]
                copies = (frame.instance_uid, frame.index, frame.position_lps, frame.space, frame.phase)
                group.setdefault(next(filter(layout.matches, group), layout), {}).setdefault(copies, frame)
        except Exception:  # pydicom has no one error for a header that it cannot parse.
            unreadable.append(path)
    found = [
        each
        for group in groups.values()
        for layout, frames in group.items()
        for each in _split(layout, list(frames.values()))
    ]
    return sorted(found, key=lambda series: (series.layout.number.zfill(12), series.layout.uid)), unreadable


def choose_series(found: Sequence[Series], wanted: str | int | None, source: Path) -> Series:
    """Return the one CT, or else the one radiograph, stack or picture. ``wanted`` is a listed number or a UID."""
    kinds = ([s for s in found if s.is_ct], [s for s in found if s.is_radiograph], [s for s in found if s.is_stack])
    named = dict(zip(_names(found), found, strict=True))
    if wanted is None:
        matches = next(filter(None, kinds), list(found))
    else:
        matches = [series for name, series in named.items() if str(wanted) in (name, series.layout.uid)]
    if len(matches) == 1:
        return matches[0]
    if len(matches) > 1 and all(series.layout.modality == "CT" and not series.is_stack for series in matches):
        raise InputError(
            f"The {len(matches)} CT slices in {source} do not form a volume: they lack positions or a common series "
            "UID, as after a faulty anonymisation. Export the series again."
        )
    listing = "".join(
        f"\n  {name}: {series.layout.modality}, {len(series.frames)} x {series.layout.size[0]} x "
        f"{series.layout.size[1]}  {series.layout.description}".rstrip()
        for name, series in named.items()
        if not matches or series in matches
    )
    problem = f"holds {len(matches)} series" if matches else f"has no series {wanted}"
    raise InputError(f"{source} {problem}. Choose one with --series (series= in Python):{listing}")


def _names(found: Sequence[Series]) -> Iterator[str]:
    """Yield the series numbers, with .1, .2 and so on where several series share one."""
    totals = Counter(series.layout.number for series in found)
    counts: Counter[str] = Counter()
    for number in (series.layout.number for series in found):
        counts[number] += 1
        yield number if totals[number] == 1 else f"{number}.{counts[number]}"


def _split(layout: Layout, frames: list[Frame]) -> list[Series]:
    """Make a series of each picture, and of each volume that the frames of a stack form."""
    if not layout.orientation:
        return [Series(layout, (frame,)) for frame in frames]
    normal = layout.axes[:, 2]
    depths = {frame: float(np.dot(frame.position_lps or (), normal)) for frame in frames}
    frames.sort(key=lambda frame: (round(depths[frame], 2), frame.number))
    volumes = (each for part in _grouped(frames, lambda frame: frame.space) for each in _volumes(part, depths))
    return [Series(layout, _without_repeats(sorted(volume, key=depths.__getitem__), depths)) for volume in volumes]


def _grouped(frames: list[Frame], key: Callable[[Frame], tuple[str, ...]]) -> list[list[Frame]]:
    """Group frames by a key, unless most have one of their own, as some scanners and anonymisers give them."""
    groups = defaultdict(list)
    for frame in frames:
        groups[tuple(text.zfill(12) for text in key(frame))].append(frame)
    return [groups[each] for each in sorted(groups)] if 2 * len(groups) <= len(frames) else [frames]


def _volumes(frames: list[Frame], depths: dict[Frame, float]) -> list[list[Frame]]:
    """Join the passes of the table that continue each other. Where they overlap, the earlier one counts."""
    volumes: list[list[list[Frame]]] = []
    for part in _grouped(frames, lambda frame: frame.phase):
        for passes in volumes:
            spans = [(depths[each[0]] - _SAME_POSITION_MM, depths[each[-1]] + _SAME_POSITION_MM) for each in passes]
            fresh = [frame for frame in part if not any(low < depths[frame] < high for low, high in spans)]
            if len(part) - len(fresh) <= _MOST_OVERLAP * min(len(part), sum(map(len, passes))):
                passes.append(fresh)
                break
        else:
            volumes.append([part])
    joined = [[frame for each in passes for frame in each] for passes in volumes]
    return [volume for volume in joined if len(volume) > 0.1 * max(map(len, joined))]  # The rest are repeated slices.


def _without_repeats(frames: list[Frame], depths: dict[Frame, float]) -> tuple[Frame, ...]:
    """Keep the first slice at each position, unless there are so many others that they may be another phase."""
    repeats = {b: a for a, b in pairwise(frames) if depths[b] - depths[a] < _SAME_POSITION_MM}
    if len(repeats) > _MOST_OVERLAP * (len(frames) - len(repeats)) and not all(starmap(_are_copies, repeats.items())):
        return tuple(frames)
    return tuple(frame for frame in frames if frame not in repeats)


def _are_copies(*frames: Frame) -> bool:
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        return len({(each.index, pydicom.dcmread(each.path, force=True).PixelData) for each in frames}) == 1
    return False


def _frames_in(path: Path) -> list[tuple[Layout, Frame]]:
    with warnings.catch_warnings(action="ignore"):  # pydicom quotes the values that it doubts, names among them.
        header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        if "Rows" not in header:
            kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
            if not kind or "Image Storage" in pydicom.uid.UID(str(kind)).name or not header:
                raise EOFError
            return []
        if header.get("Modality") in _DERIVED_MODALITIES:
            return []
        groups = header.get("PerFrameFunctionalGroupsSequence") or [None]
        return [_describe(path, header, index, group) for index, group in enumerate(groups)]


def frame_value(header: pydicom.Dataset, group: pydicom.Dataset | None, macro: str, keyword: str) -> Any:
    """Return a value of one frame, which a multi-frame file keeps in that frame's ``group`` or in the shared one."""
    groups = [group, *header.get("SharedFunctionalGroupsSequence", [])] if group else []
    holders = [*(item for each in groups for item in each.get(macro, [])), header]
    return next((value for holder in holders if (value := holder.get(keyword)) not in (None, "")), None)


def _describe(path: Path, header: pydicom.Dataset, index: int, group: pydicom.Dataset | None) -> tuple[Layout, Frame]:
    def numbers(macro: str, keyword: str) -> tuple[float, ...]:
        value = frame_value(header, group, macro, keyword)
        return () if value is None else (float(value),) if isinstance(value, float) else tuple(map(float, value))

    def texts(*keywords: str) -> tuple[str, ...]:
        values = (frame_value(header, group, "FrameContentSequence", keyword) for keyword in keywords)
        return tuple("" if value is None else str(value) for value in values)

    modality, uid, description = texts("Modality", "SeriesInstanceUID", "SeriesDescription")
    position = numbers("PlanePositionSequence", "ImagePositionPatient")
    orientation = numbers("PlaneOrientationSequence", "ImageOrientationPatient")
    is_projection = modality in RADIOGRAPH_MODALITIES or "LOCALIZER" in (header.get("ImageType") or ())
    if is_projection or len(position) != 3 or len(orientation) != 6 or not any(orientation):
        orientation = ()
    spacings = (numbers("PixelMeasuresSequence", keyword) for keyword in ("PixelSpacing", "ImagerPixelSpacing"))
    spacing = next((each[::-1] for each in spacings if len(each) == 2 and min(each) > 0), ())
    identity = dict(zip(IDENTITY_TAGS, texts(*IDENTITY_TAGS), strict=True))
    size, number = (header.Columns, header.Rows), str(header.get("SeriesNumber") or 0)
    slope, intercept = (numbers("PixelValueTransformationSequence", f"Rescale{end}") for end in ("Slope", "Intercept"))
    return Layout(uid, modality, size, spacing, orientation, number, description, identity), Frame(
        path,
        index,
        instance_uid=str(header.get("SOPInstanceUID") or path),
        position_lps=position if orientation else None,
        rescale=(sum(slope) or 1.0, sum(intercept, 0.0)),
        number=texts("InstanceNumber")[0].zfill(12),
        space=(*texts("StudyInstanceUID", "FrameOfReferenceUID"), "" if uid else str(path.parent)),
        phase=texts("AcquisitionNumber", *_PHASE_TAGS, *(_FRAME_PHASE_TAGS if group else ())),
        technique=technique_in(header, group),
    )


def technique_in(header: pydicom.Dataset, group: pydicom.Dataset | None = None) -> tuple[str, ...]:
    """Return a frame's kernel, slice thickness, image type and unit as texts, which are empty if not recorded."""
    kernel, thickness_mm, frame_type, image_type, unit = (
        frame_value(header, group, macro, keyword) or ""
        for macro, keyword in (
            ("CTReconstructionSequence", "ConvolutionKernel"),
            ("PixelMeasuresSequence", "SliceThickness"),
            ("CTImageFrameTypeSequence", "FrameType"),
            ("CTImageFrameTypeSequence", "ImageType"),
            ("PixelValueTransformationSequence", "RescaleType"),
        )
    )
    values = (kernel, str(thickness_mm), frame_type or image_type, unit)
    return tuple(each if isinstance(each, str) else " ".join(map(str, each)) for each in values)
