"""What the image does not tell, and the user enters. ``None`` always means "not entered", never "no".

Each field carries its question, from which the panel builds its form and the command line its options.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from lungseg.errors import InputError

SOLID, PART_SOLID, GROUND_GLASS = "solid", "part-solid", "ground-glass"
TEXTURES = {SOLID: "Solid", PART_SOLID: "Part-solid", GROUND_GLASS: "Ground glass"}
SETTINGS = {
    "first-screening": "First screening",
    "repeat-screening": "Repeat screening",
    "incidental": "Incidental finding",
    "staging": "Staging a lung cancer",
}
LOBES = {
    "right-upper": "Right upper",
    "right-middle": "Right middle",
    "right-lower": "Right lower",
    "left-upper": "Left upper, with lingula",
    "left-lower": "Left lower",
}
PATTERNS = {
    "none": "None of these",
    "benign": "Benign calcification or fat",
    "juxtapleural": "Juxtapleural, smooth, oval or triangular",
    "small-airway": "In a subsegmental airway",
    "large-airway": "In a segmental or larger airway",
    "infection": "Likely infection",
    "cyst": "Atypical cyst",
}
ROLES = {
    "primary": "A primary lung cancer",
    "same-cancer": "A nodule of another's cancer",
    "multifocal": "Part of multifocal ground glass",
    "not-tumour": "Not a lung cancer",
}
CHANGES = {"new": "New", "growing": "Growing", "slowly-growing": "Growing slowly", "stable": "Stable or smaller"}
CYST_CHANGES = {
    "cystic-part-growing": "Thick-walled, and only its cystic part grows",
    "became-multilocular": "It has become multilocular",
    "wall-growing": "Its wall is thicker or more nodular",
    "multilocular-growing": "Multilocular, and larger, denser or more loculated",
}
N_CATEGORIES = {
    "N0": "N0: no node",
    "N1": "N1: same lung or hilum",
    "N2a": "N2a: one mediastinal station",
    "N2b": "N2b: several stations",
    "N3": "N3: other side, or neck",
}
M_CATEGORIES = {
    "M0": "M0: none",
    "M1a": "M1a: other lung, pleura or pericardium",
    "M1b": "M1b: one outside the chest",
    "M1c1": "M1c1: several in one organ system",
    "M1c2": "M1c2: in several organ systems",
}
# Each structure with the T category that its invasion gives at least, from the lowest to the highest.
INVASIONS = {
    "visceral-pleura": ("visceral pleura", "T2a"),
    "adjacent-lobe": ("adjacent lobe", "T2a"),
    "main-bronchus": ("main bronchus short of the carina", "T2a"),
    "collapse": ("collapse or pneumonitis to the hilum", "T2a"),
    "chest-wall": ("parietal pleura or chest wall", "T3"),
    "pericardium": ("pericardium", "T3"),
    "phrenic-nerve": ("phrenic nerve", "T3"),
    "azygos-vein": ("azygos vein", "T3"),
    "nerve-roots": ("thoracic roots or stellate ganglion", "T3"),
    "mediastinum": ("mediastinum or thymus", "T4"),
    "diaphragm": ("diaphragm", "T4"),
    "heart": ("heart", "T4"),
    "great-vessels": ("great or subclavian vessels", "T4"),
    "trachea": ("trachea or carina", "T4"),
    "oesophagus": ("oesophagus", "T4"),
    "vagus-nerve": ("recurrent laryngeal or vagus nerve", "T4"),
    "vertebra": ("vertebra or spinal canal", "T4"),
    "brachial-plexus": ("brachial plexus or cervical roots", "T4"),
}
_INVASION_LABELS = {"none": "None"} | {key: f"{text.capitalize()} ({t})" for key, (text, t) in INVASIONS.items()}


@dataclass(frozen=True)
class Question:
    """Answered by a key of ``choices``, by a number within ``limits``, or else by yes or no."""

    label: str
    help: str
    choices: Mapping[str, str] | None = None
    limits: tuple[float, float] | None = None
    unit: str = ""

    def check(self, answer: object) -> None:
        if self.choices:
            valid, wanted = isinstance(answer, str) and answer in self.choices, f"one of {', '.join(self.choices)}"
        elif self.limits:
            low, high = self.limits
            valid = isinstance(answer, int | float) and not isinstance(answer, bool) and low <= answer <= high
            wanted = f"a number from {low:.10g} to {high:.10g} {self.unit}"
        else:
            valid, wanted = isinstance(answer, bool), "True or False"
        if not valid:
            raise InputError(f"{self.label} must be {wanted}, not {answer!r}.")

    def show(self, answer: Any) -> str:
        if self.choices:
            return self.choices[answer]
        return f"{answer:.10g} {self.unit}" if self.limits else ("yes" if answer else "no")


def _ask(label: str, help: str, choices: Mapping[str, str] | None = None, **number: Any) -> Any:
    return field(default=None, metadata={"question": Question(label, help, choices, **number)})


@dataclass(frozen=True, kw_only=True)
class Entries:
    def __post_init__(self) -> None:
        for name, question in self.questions().items():
            if getattr(self, name) is not None:
                question.check(getattr(self, name))

    @classmethod
    def questions(cls) -> dict[str, Question]:
        return {each.name: each.metadata["question"] for each in fields(cls) if each.metadata}

    def entered(self) -> dict[str, Any]:
        """Return the fields that have a value."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def missing(self, *names: str) -> list[str]:
        """Return those of ``names`` that have no value."""
        return [name for name in names if getattr(self, name) is None]


@dataclass(frozen=True, kw_only=True)
class Patient(Entries):
    setting: str | None = _ask("Reason for the scan", "Decides which guidelines apply.", SETTINGS)
    age_years: float | None = _ask("Age", "For Fleischner and Brock.", limits=(1, 120), unit="years")
    sex: str | None = _ask("Sex", "For Brock.", {"female": "Female", "male": "Male"})
    known_cancer: bool | None = _ask("Known cancer", "Of any organ. Rules out Fleischner and Brock.")
    immunosuppressed: bool | None = _ask("Immunosuppression", "Rules out Fleischner.")
    high_risk: bool | None = _ask("High risk", "For Fleischner: heavy smoking or other risk factors for lung cancer.")
    family_history: bool | None = _ask("Family history", "Of lung cancer. For Brock.")
    emphysema: bool | None = _ask("Emphysema", "Seen on the CT. For Brock.")
    reviewed: bool | None = _ask(
        "Whole scan read", "A reader has searched the lungs and listed every nodule. Without one, Lung-RADS is 1."
    )
    whole_lungs: bool | None = _ask(
        "Whole lungs seen", "The scan shows all of both lungs well enough. If it does not, Lung-RADS is 0."
    )
    significant_finding: bool | None = _ask(
        "Other significant finding", "One that is not lung cancer. Adds the modifier S to Lung-RADS."
    )


@dataclass(frozen=True, kw_only=True)
class NoduleFacts(Entries):
    texture: str | None = _ask("Type", "Overrules the measured type.", TEXTURES)
    lobe: str | None = _ask("Lobe", "For Brock, and for T when one cancer has several nodules.", LOBES)
    spiculated: bool | None = _ask("Spiculation", "For Brock. Raises Lung-RADS 3 and 4 to 4X.")
    pattern: str | None = _ask(
        "Special pattern", "These have rules of their own. An atypical cyst is thick-walled or multilocular.", PATTERNS
    )
    suspicious: bool | None = _ask("Other suspicious signs", "Such as enlarged nodes. Raise Lung-RADS 3 and 4 to 4X.")
    proven_benign: bool | None = _ask("Proven benign", "By a work-up, such as a biopsy. Gives Lung-RADS 2.")
    role: str | None = _ask("Staged as", "Whether this is a lung cancer, and whose.", ROLES)
    invasion: str | None = _ask(
        "Invasion", "The structure of the highest T. Contact is not invasion.", _INVASION_LABELS
    )
    n_category: str | None = _ask(
        "Lymph nodes",
        "For the stage group. N2 is of the same side or subcarinal; the neck is scalene or supraclavicular.",
        N_CATEGORIES,
    )
    m_category: str | None = _ask("Metastases", "The M of this cancer, for its stage group.", M_CATEGORIES)
    change: str | None = _ask(
        "Change", "Since the earlier scan. In a part-solid nodule, growing refers to the solid part.", CHANGES
    )
    cyst_change: str | None = _ask("Change of the cyst", "For Lung-RADS: how an atypical cyst grew.", CYST_CHANGES)
    days_since: float | None = _ask("Interval", "Since the earlier scan.", limits=(1, 20000), unit="days")
    earlier_volume_mm3: float | None = _ask("Earlier volume", "For doubling time.", limits=(0.1, 5e6), unit="mm³")
    earlier_mean_mm: float | None = _ask(
        "Earlier mean diameter", "For Lung-RADS: the mean of the two axes.", limits=(0.1, 300), unit="mm"
    )
    earlier_solid_mm: float | None = _ask(
        "Earlier solid part", "For Lung-RADS: its mean diameter, or 0 if there was none.", limits=(0, 300), unit="mm"
    )
    earlier_category: str | None = _ask(
        "Earlier Lung-RADS", "A stable nodule steps down from it.", {each: each for each in ("2", "3", "4A", "4B")}
    )
    recist_target: bool | None = _ask("RECIST target", "Follow it by RECIST 1.1: from 10 mm, and at most two.")
    same_cancer_as: str | None = None
    """With the role "same-cancer": the name of the primary tumour. May be left out if there is only one."""

    @property
    def is_benign(self) -> bool:
        """Whether its calcification or fat, or a work-up, has shown it to be benign."""
        return self.pattern == "benign" or bool(self.proven_benign)

    @property
    def is_no_tumour(self) -> bool:
        """Whether it is entered as benign or as an infection."""
        return self.is_benign or self.pattern == "infection"

    @property
    def has_n_or_m(self) -> bool:
        return bool(self.n_category or self.m_category)

    def raised(self, **found: Sequence[str]) -> Self:
        """Return these entries, with each named one raised to the highest of its values, as its choices are ordered."""
        highest: dict[str, Any] = {
            name: max(filter(None, (getattr(self, name), *values)), key=list(QUESTIONS[name].choices or ()).index)
            for name, values in found.items()
            if values
        }
        return replace(self, **highest)


QUESTIONS = Patient.questions() | NoduleFacts.questions()
