"""One lesion as a radiologist describes it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lungseg.export import acquisition
from lungseg.export.findings import Findings
from lungseg.export.limitations import listed
from lungseg.guidelines import Nodule, NoduleFacts, Verdict, brock, fleischner, lung_rads, stage, tnm
from lungseg.guidelines.entries import CHANGES, PART_SOLID, SOLID
from lungseg.guidelines.nodule import rounded
from lungseg.imaging.read import Scan
from lungseg.nodules.result import NoduleResult
from lungseg.study.contradictions import CANCER_ROLES
from lungseg.study.history import NOT_COVERED, SHRINKING, STABLE, sizes_of
from lungseg.study.state import LesionRecord

_PATTERNS = {
    "benign": "benign calcification or fat",
    "juxtapleural": "juxtapleural",
    "small-airway": "in a subsegmental airway",
    "large-airway": "in a segmental or larger airway",
    "infection": "likely infection",
    "cyst": "atypical cyst",
}
_SHORT_NAMES = {
    lung_rads.SYSTEM: "Lung-RADS ",
    tnm.SYSTEM: "",
    stage.SYSTEM: "stage ",
    brock.SYSTEM: "Brock ",
    fleischner.SYSTEM: "",
}
_MILLILITRES_FROM_MM3 = 10_000
_LEAST_CALCIFIED_SHARE = 0.01  # A few bright voxels may be noise.
UNCERTAIN = " (uncertain)"
REPORTING_SIZE_MM = fleischner.FOLLOW_FROM_MM
_QUIET_COURSES = ("", STABLE, SHRINKING, CHANGES["stable"].lower())


@dataclass(frozen=True)
class LesionWords:
    """The cells of a row in the findings table, and a ``phrase`` that names the lesion in a sentence."""

    name: str
    place: str
    image: str
    texture: str
    type: str
    """The texture with the lesion's other features."""
    size: str
    change: str
    course: str
    """The change in a word."""
    category: str
    phrase: str
    size_mm: float
    """The longest diameter of a mass or a staged lesion, and else the mean diameter."""
    proposal: str
    """The reason for a benign pattern that awaits the reader's confirmation, if there is one."""
    is_small: bool
    """Whether it is under the reporting size, and nothing else about it deserves a row."""
    is_reviewed: bool
    is_sure: bool
    score: float | None = None

    @property
    def title(self) -> str:
        score = "" if self.score is None else f", score {self.score:.2f}"
        return self.name if self.is_reviewed else f"{self.name} (not reviewed{score})"


def describe(findings: Findings, name: str, scan: Scan, verdicts: Sequence[Verdict]) -> LesionWords:
    """``verdicts`` are those that the report shows. They decide which of the lesion's sizes it shows."""
    lesion, result = findings.lesions[name], findings.nodules[name]
    facts = findings.state.facts_of(lesion)
    nodule, measured = Nodule(name, sizes_of(result), facts), result.measurements
    lobe, course = measured.lobe, _course(findings, lesion)
    place = f"{lobe.replace('-', ' ')} lobe" if lobe else (f"{measured.side} lung" if measured.side else "")
    systems = {each.system for each in verdicts}
    by_mean = bool(systems & {lung_rads.SYSTEM, fleischner.SYSTEM})
    by_longest = nodule.is_mass or tnm.SYSTEM in systems
    size_mm = rounded(measured.longest_diameter_mm if by_longest else nodule.mean_mm)
    proposal = _proposal(findings, facts, result, course)
    return LesionWords(
        name=name,
        place=place + UNCERTAIN * bool(measured.lobe_note),
        image=acquisition.image_of(scan, measured.long_axis_lps[0]),
        texture=nodule.texture,
        type=", ".join([nodule.texture, *_features(result, facts, proposal)]),
        size=_size(nodule, by_mean or not by_longest, by_longest),
        change=_change(findings, name, course),
        course=course,
        category="; ".join(_SHORT_NAMES[e.system] + e.full_text for e in verdicts if e.system in _SHORT_NAMES),
        phrase=f"{size_mm} mm {_kind(nodule, result)}{place and f' in the {place}'}"
        + _details(nodule, result, systems, by_longest)
        + (course and f", {course}"),
        size_mm=size_mm,
        proposal=proposal,
        is_small=_is_small(nodule, result, verdicts, course),
        is_reviewed=lesion.is_reviewed,
        is_sure=lesion.is_sure,
        score=lesion.score,
    )


def _kind(nodule: Nodule, result: NoduleResult) -> str:
    words = ["spiculated"] * bool(nodule.facts.spiculated)
    if nodule.facts.pattern == "cyst":
        return " ".join([*words, _PATTERNS["cyst"]])
    is_hollow = result.measurements.wall_thickness_mm is not None
    words += ["cavitary"] * is_hollow + [nodule.texture] * (not is_hollow or nodule.texture != SOLID)
    return " ".join([*words, "mass" if nodule.is_mass else "nodule"])


def _details(nodule: Nodule, result: NoduleResult, systems: Collection[str], by_longest: bool) -> str:
    """Add to a phrase the wall of a cavity, and the sizes that a category rests on if its first size is another."""
    wall_mm, details = result.measurements.wall_thickness_mm, []
    if by_longest and {lung_rads.SYSTEM, fleischner.SYSTEM} & set(systems):
        details.append(f"a mean diameter of {rounded(nodule.mean_mm)} mm")
    if nodule.texture == PART_SOLID:
        solid_mm = nodule.solid_longest_mm if by_longest else nodule.solid_mean_mm
        if lung_rads.SYSTEM in systems:
            solid_mm = nodule.solid_mean_mm
        elif fleischner.SYSTEM in systems:
            solid_mm = nodule.solid_long_axis_mm
        details.append(f"a solid part of {rounded(solid_mm)} mm")
    if wall_mm is not None:
        details.append(f"a wall up to {rounded(wall_mm)} mm thick")
    return f", with {listed(details)}" if details else ""


def _proposal(findings: Findings, facts: NoduleFacts, result: NoduleResult, course: str) -> str:
    """A shape reassures nobody in a lesion that is growing or entered as a cancer, or in a patient who has one."""
    proposal, patient = result.proposed_pattern, findings.patient
    if proposal is None or facts.pattern is not None or facts.role in CANCER_ROLES:
        return ""
    is_doubtful = (
        course.startswith("growing") or facts.spiculated or patient.known_cancer or patient.setting == "staging"
    )
    return "" if proposal.pattern == "juxtapleural" and is_doubtful else proposal.reason


def _features(result: NoduleResult, facts: NoduleFacts, proposal: str) -> list[str]:
    measured, spiculated, pattern = result.measurements, facts.spiculated, facts.pattern or ""
    is_calcium_named = pattern == "benign" or (proposal and measured.calcification == "complete")
    features = {
        f"cavity with a wall up to {rounded(measured.wall_thickness_mm or 0)} mm": measured.wall_thickness_mm,
        "spiculated": spiculated,
        "looks spiculated (unconfirmed)": spiculated is None and result.looks_spiculated,
        _PATTERNS.get(pattern, ""): pattern in _PATTERNS,
        "proven benign": facts.proven_benign,
        f"{measured.calcification} calcification": (
            measured.calcified_fraction >= _LEAST_CALCIFIED_SHARE and not is_calcium_named
        ),
        f"perhaps benign (unconfirmed: {proposal})": proposal,
    }
    return [text for text, applies in features.items() if applies]


def _size(nodule: Nodule, by_mean: bool, by_longest: bool) -> str:
    """Give the sizes that the categories rest on, each with its name and rounded as the guidelines round it."""

    def lengths(long_mm: float, short_mm: float, longest_mm: float) -> str:
        parts = [f"{rounded(long_mm)} × {rounded(short_mm)} mm"]
        parts += [f"mean {rounded((long_mm + short_mm) / 2)} mm"] * by_mean
        return ", ".join(parts + [f"longest {rounded(longest_mm)} mm"] * by_longest)

    sizes, volume_mm3 = nodule.sizes, nodule.sizes.volume_mm3
    volume = f"{volume_mm3:.0f} mm³" if volume_mm3 < _MILLILITRES_FROM_MM3 else f"{volume_mm3 / 1000:.0f} ml"
    text = f"{lengths(sizes.long_axis_mm, sizes.short_axis_mm, sizes.longest_mm)}, {volume}"
    if nodule.texture == PART_SOLID:
        text += f"; solid part {lengths(sizes.solid_long_axis_mm, sizes.solid_short_axis_mm, sizes.solid_longest_mm)}"
    return text


def _is_small(nodule: Nodule, result: NoduleResult, verdicts: Sequence[Verdict], course: str) -> bool:
    """A nodule keeps its row if it has changed, is hollow, needs more than routine screening, or was remarked on."""
    facts = nodule.facts
    is_remarked = facts.spiculated or facts.suspicious or facts.recist_target or facts.role in CANCER_ROLES
    categories = {value for e in verdicts if e.system == lung_rads.SYSTEM for value in (e.value, e.alternative)}
    return (
        rounded(nodule.mean_mm, 0) < REPORTING_SIZE_MM
        and rounded(nodule.sizes.longest_mm) < 2 * REPORTING_SIZE_MM
        and course in _QUIET_COURSES
        and categories <= {"", "1", "2"}
        and result.measurements.wall_thickness_mm is None
        and not (is_remarked or facts.has_n_or_m)
    )


def _course(findings: Findings, lesion: LesionRecord) -> str:
    """Return the change in a word: as the reader entered it, or else as the comparison found it."""
    past, visit = lesion.history, findings.state.earlier_visit
    if lesion.facts.change or past is None or (visit and visit.is_same_scan):
        return CHANGES.get(lesion.facts.change or "", "").lower()
    return "not compared" if not past.is_compared else "not comparable" if past.status == NOT_COVERED else past.status


def _change(findings: Findings, name: str, course: str) -> str:
    """Give the earlier size by the measure that the size now is given in."""
    lesion, row = findings.lesions[name], findings.row_of(name)
    facts, past = lesion.facts, lesion.history if course else None
    sizes = past and past.visits[-1].sizes
    earlier_mm = facts.earlier_mean_mm or (sizes and Nodule("", sizes).mean_mm)
    axis_mm = lesion.kind == "mass" and not facts.earlier_mean_mm and sizes and sizes.long_axis_mm
    percent, doubling_days = row.get("volume_change_percent") if course else None, row.get("doubling_time_days")
    is_part_solid = (facts.texture or findings.nodules[name].measurements.nodule_type) == PART_SOLID
    solid_mm = facts.earlier_solid_mm
    if solid_mm is None and sizes:
        solid_mm = Nodule("", sizes).solid_mean_mm
    solid = ""
    if is_part_solid and solid_mm is not None:
        solid = f"mean of the solid part was {rounded(solid_mm)} mm" if solid_mm else "no solid part before"
    is_overruled = bool(past and past.outlines_mislead and not facts.change)
    parts = [
        course + " by its grey values but not by its outlines" * is_overruled,
        f"{'long axis' if axis_mm else 'mean'} was {rounded(axis_mm or earlier_mm)} mm" if earlier_mm else "",
        solid,
        f"volume {percent:+.0f}%" if percent is not None else "",
        f"doubling in {rounded(float(doubling_days), 0):.0f} days" if doubling_days else "",
    ]
    return ", ".join(filter(None, parts))
