"""The surgical plan: each tumour's lobes and margins, and each lobe's share of the functioning lung."""

from dataclasses import replace

from lungseg.ct.checks import CUT_OFF
from lungseg.ct.density.result import BINS_HU, EMPHYSEMA_HU, DensityResult
from lungseg.ct.lobes import anatomy
from lungseg.ct.lobes.result import LobeResult
from lungseg.errors import InputError
from lungseg.guidelines.resection import MARGINS, Resection, SurgicalPlan, SurgicalTarget
from lungseg.imaging.hounsfield import AERATED_HU
from lungseg.notices import Notice
from lungseg.progress import Progress
from lungseg.study.contribution import Contribution, rounded_row
from lungseg.study.part import Part
from lungseg.study.parts.chest import SURROUNDINGS, known_surroundings
from lungseg.study.parts.density import DENSITY
from lungseg.study.parts.lesions import LESIONS
from lungseg.study.parts.lobes import LOBES
from lungseg.study.parts.lungs import LUNGS
from lungseg.study.state import LesionRecord, Snapshot, StudyState
from lungseg.study.tumours import gross_lesions

FUNCTIONING_HU = (EMPHYSEMA_HU, int(AERATED_HU))
_NOT_WHOLE = Notice(
    "The scan does not show all of the lungs, so no lung function is predicted. "
    "If only a tip is missing, enter that the whole lungs are seen.",
    "no-prediction",
)


class Surgery(Part):
    name, needs = "surgery", (LUNGS, LOBES, LESIONS, DENSITY, SURROUNDINGS)

    def given(self, state: StudyState) -> object:
        lesions = [(each.key, each.facts.lobe) for each in gross_lesions(state)]
        return lesions, DENSITY.basis(state), SURROUNDINGS.basis(state), _shows_whole_lungs(state)

    def settled(self, state: StudyState) -> StudyState:
        """Other test results need nothing to be measured again."""
        state = super().settled(state)
        if state.surgery is None or state.surgery.function == state.lung_function:
            return state
        return replace(state, surgery=replace(state.surgery, function=state.lung_function))

    def compute(self, study: Snapshot, progress: Progress) -> StudyState:
        state = study.state
        if state.lobes is None or state.density is None:
            raise InputError(f"A surgical plan needs the lobes. {state.problems.get(LOBES.name, '')}".strip())
        functioning_ml, is_whole = _functioning_ml(state.density, state.lobes), _shows_whole_lungs(state)
        state, warnings = SURROUNDINGS.ensured(study, progress), () if is_whole else (_NOT_WHOLE,)
        targets = tuple(_target(each, state) for each in gross_lesions(state))
        return replace(state, surgery=SurgicalPlan(functioning_ml, targets, state.lung_function, is_whole, warnings))

    def describe(self, state: StudyState, plan: SurgicalPlan) -> Contribution:
        summary = {f"{anatomy.LOBES[name].key}_functioning_ml": ml for name, ml in plan.functioning_ml.items()}
        summary |= plan.function.entered()
        for each in plan.resections:
            tests = ("remaining_percent", *plan.function.entered())
            summary |= {f"after_{each.name.replace(' ', '_')}_{test}": getattr(each, test) for test in tests}
        chosen = dict.fromkeys(filter(None, map(plan.resection_for, plan.targets)))
        sentences = [resection_words(each) for each in chosen if each.remaining_percent is not None]
        return Contribution(summary=rounded_row(summary), warnings=plan.warnings, sentences=sentences)


SURGERY = Surgery()


def resection_words(resection: Resection) -> str:
    forms = {
        "fev1_litres": "FEV1 {:.2f} litres",
        "fev1_percent": "FEV1 {:.0f}% of normal",
        "dlco_percent": "DLCO {:.0f}% of normal",
    }
    values = [form.format(value) for test, form in forms.items() if (value := getattr(resection, test)) is not None]
    predicted = f" Predicted after it: {', '.join(values)}." if values else ""
    left = f"{resection.remaining_percent:.0f}% of the functioning lung"
    return f"{resection.name.capitalize()} would leave {left}.{predicted}"


def _shows_whole_lungs(state: StudyState) -> bool:
    entered = state.patient.whole_lungs
    return not (state.lungs and CUT_OFF in state.lungs.warnings) if entered is None else entered


def _functioning_ml(density: DensityResult, lobes: LobeResult) -> dict[str, float]:
    is_functioning = (FUNCTIONING_HU[0] <= BINS_HU) & (FUNCTIONING_HU[1] > BINS_HU)
    keys = {name: each.key for name, each in anatomy.LOBES.items() if each.key in lobes.masks}
    counts = {key: int(each.counts[is_functioning].sum()) for key, each in density.histograms.items()}
    return {name: counts.get(key, 0) * density.voxel_ml for name, key in keys.items()}


def _target(lesion: LesionRecord, state: StudyState) -> SurgicalTarget:
    """A lobe that the user has entered overrules the fissures, unless the lesion is seen in it too."""
    around = known_surroundings(state, lesion)
    assert around is not None
    seen = tuple(filter(None, dict.fromkeys((lesion.measurements.lobe, around.crossed_lobe))))
    entered = lesion.facts.lobe
    lobes = (entered,) if entered and entered not in seen else seen
    return SurgicalTarget(lesion.key, lobes, {name: around.distances_mm[name] for name in MARGINS})
