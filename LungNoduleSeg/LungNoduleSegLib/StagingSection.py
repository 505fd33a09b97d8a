"""What the guidelines say about the selected nodule and the study, and the entries that they need."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from slicer.i18n import tr as _

from LungNoduleSegLib import Wording
from LungNoduleSegLib.EntryForm import EntryForm
from LungNoduleSegLib.NodulesSection import NodulesSection
from LungNoduleSegLib.ScanSection import ScanSection
from LungNoduleSegLib.StageProposals import StageProposals
from lungseg.guidelines import NoduleFacts, Patient, Verdict, brock, fleischner, growth, lung_rads, tnm
from lungseg.guidelines.entries import ROLES
from lungseg.mrml.nodules import Nodule
from lungseg.mrml.parameters import set_choices
from lungseg.mrml.section import Section
from lungseg.mrml.study import SceneStudy

_ALWAYS = {"setting", "lobe", "role", "invasion"}
_BROCK = {"age_years", "sex", "family_history", "emphysema", "known_cancer", "spiculated"}
_LUNG_RADS = {"pattern", "spiculated", "suspicious", "reviewed", "whole_lungs", "significant_finding"}
_STAGE = {"n_category", "m_category"}
_GROWTH = {"days_since", "earlier_volume_mm3"}
# The questions that are worth asking, by the reason for the scan.
ASKED = {
    None: _ALWAYS | _GROWTH,
    "first-screening": _ALWAYS | _LUNG_RADS | _BROCK,
    "repeat-screening": _ALWAYS
    | _LUNG_RADS
    | _GROWTH
    | {"change", "earlier_mean_mm", "earlier_solid_mm", "earlier_category", "proven_benign"},
    "incidental": _ALWAYS | _BROCK | _GROWTH | {"immunosuppressed", "high_risk", "pattern", "change", "proven_benign"},
    "staging": _ALWAYS | _GROWTH | _STAGE,
}
SELDOM = _GROWTH | {"lobe", "role", "invasion", "earlier_mean_mm", "earlier_solid_mm", "earlier_category"}
"""These wait behind "More questions", unless a guideline lacks them or the user has answered them."""
# The guidelines that are named even when they give no verdict, with what they lack or why they do not apply.
EXPECTED = {
    None: set(),
    "first-screening": {lung_rads.SYSTEM, brock.SYSTEM},
    "repeat-screening": {lung_rads.SYSTEM, growth.SYSTEM},
    "incidental": {fleischner.SYSTEM, brock.SYSTEM},
    "staging": {tnm.SYSTEM},
}
BEGUN_BY = dict.fromkeys(_GROWTH, growth.SYSTEM) | dict.fromkeys(("role", "invasion"), tnm.SYSTEM)
"""An entry that shows the user's interest in a guideline, whatever the reason for the scan."""
SAME_CANCER = "same-cancer"


class StagingSection(Section):
    title = _("Staging and follow-up")
    tab = _("Stage")
    uiFile = "UI/LungNoduleSegStaging.ui"
    errorDialogs = False

    def setup(self) -> None:
        self.scan, self.nodules = self.panel.section(ScanSection), self.panel.section(NodulesSection)
        questions = {name: each for name, each in NoduleFacts.questions().items() if name != "texture"}  # is above
        self.patientForm = EntryForm(self.ui.patientLayout, Patient.questions(), self._enterPatient)
        self.noduleForm = EntryForm(self.ui.noduleLayout, questions, self._enterFact)
        self.proposals = StageProposals(self, self.scan, self.nodules.changed)
        self._subject: tuple[Any, str | None] | None = None
        self.ui.noduleBox.connect("currentIndexChanged(int)", self._onNoduleChosen)
        self.ui.moreCheck.connect("clicked()", self.refresh)
        self.ui.formTabs.connect("currentChanged(int)", self._fitTabs)

    def refresh(self) -> None:
        self.ui.stagingBox.enabled = not self.panel.busy
        if self.panel.busy:
            return
        study, nodule = self.scan.study, self.nodules.selected
        self.ui.stagingBox.visible = study is not None
        self.ui.formTabs.setTabEnabled(1, nodule is not None)
        self._listNodules(study, nodule)
        self.status.hint("" if nodule else _("Accept a candidate or add a nodule, or enter that a screening has none."))
        subject = (study.volume, nodule.key if nodule else None) if study else None
        if subject != self._subject:
            self._subject = subject
            self.patientForm.forget()
            self.noduleForm.forget()
            self.status.say("")
        if study is not None and nodule is not None:
            self._show(study, nodule)
        else:
            self._showPatient(study.record.state.known_patient if study else Patient())
        self.proposals.refresh()
        self.ui.verdictLabel.visible = bool(self.ui.verdictLabel.text)
        self._fitTabs()

    def exit(self) -> None:
        self.proposals.stop()

    def sceneClosing(self) -> None:
        super().sceneClosing()
        self.proposals.stop()

    def _listNodules(self, study: SceneStudy | None, selected: Nodule | None) -> None:
        box, names = self.ui.noduleBox, {each.key: each.name for each in study.nodules()} if study else {}
        box.visible = self.ui.moreCheck.visible = selected is not None
        set_choices(box, names, selected.key if selected else None)

    def _onNoduleChosen(self) -> None:
        self.attempt(lambda: self.nodules.goTo(self.ui.noduleBox.currentData))

    def _showPatient(self, patient: Patient) -> None:
        """Without a nodule, only a screening can have a verdict. This reads no voxel."""
        isDecided = (patient.reviewed or patient.whole_lungs is False) and self.scan.study
        verdicts = self.logic.assessment(self.volume).of() if isDecided else []
        self.ui.verdictLabel.text = Wording.verdictsHtml(_("Whole study"), verdicts) if verdicts else ""
        asked = ASKED[patient.setting] & {"setting", "reviewed", "whole_lungs", "significant_finding"}
        self.patientForm.show(patient.entered(), asked | patient.entered().keys(), ())
        self.noduleForm.show({}, (), ())
        for tab, title in enumerate([_("Patient"), _("Nodule")]):
            self.ui.formTabs.setTabText(tab, title)

    def _show(self, study: SceneStudy, nodule: Nodule) -> None:
        patient = study.record.state.known_patient.entered()
        others = [each for each in study.nodules() if each.key != nodule.key]
        assessment, asked = self.logic.assessment(study.volume), ASKED[patient.get("setting")]
        asked = asked | _askedOf(nodule)
        verdicts = [each for each in assessment.of(nodule.name) if asked.issuperset(each.missing)]
        isWider = others or patient.get("significant_finding")
        overall = [each for each in assessment.of() if isWider and _addsTo(each, verdicts)]
        facts = study.record.state.facts_of(nodule.record).entered()
        expected = EXPECTED[patient.get("setting")] | {BEGUN_BY[name] for name in BEGUN_BY.keys() & facts}
        groups = [
            (title, [each for each in group if each.value or each.system in expected])
            for title, group in ((nodule.name, verdicts), (_("Whole study"), overall))
        ]
        self.ui.verdictLabel.text = "".join(Wording.verdictsHtml(title, group) for title, group in groups if group)
        if "setting" not in patient:
            self.status.hint(_("The reason for the scan decides between Lung-RADS, Fleischner and Brock."))
        missing = {name for each in verdicts if each.system != growth.SYSTEM for name in each.missing}
        isStaging = patient.get("setting") == "staging"  # Neither spiculation nor a pattern bears on a stage.
        result = None if isStaging else nodule.result
        if result and result.looks_spiculated and nodule.record.facts.spiculated is None:
            missing.add("spiculated")
            self.status.hint(_("{name} looks spiculated. Enter whether it is.").format(name=nodule.name))
        if result and (proposal := result.proposed_pattern) and nodule.record.facts.pattern is None:
            missing.add("pattern")
            text = _("{name} may have a special pattern ({reason}). Enter whether it has.")
            self.status.hint(text.format(name=nodule.name, reason=proposal.reason))
        self.patientForm.show(patient, asked | patient.keys(), missing)
        self.noduleForm.setChoices("role", _roles(others))
        waiting = set() if self.ui.moreCheck.checked else SELDOM - nodule.record.facts.entered().keys()
        if "n_category" in asked:
            waiting -= {"role", "invasion"}
        self.noduleForm.show(_answers(facts), (asked | facts.keys()) - waiting, missing)
        for tab, (title, form) in enumerate([(_("Patient"), self.patientForm), (nodule.name, self.noduleForm)]):
            count, title = len(missing & form.editors.keys()), Wording.caption(title, _("Selected nodule"))
            self.ui.formTabs.setTabText(tab, _("{title} ({n} needed)").format(title=title, n=count) if count else title)

    def _fitTabs(self) -> None:
        """Qt makes tabs as high as the longest form, which would push the verdicts out of sight."""
        tabs = self.ui.formTabs
        self.ui.imageLayout.activate()
        heights = [page.sizeHint.height() for page in (self.ui.patientTab, self.ui.noduleTab, self.ui.imageTab)]
        tabs.setFixedHeight(tabs.sizeHint.height() - max(heights) + heights[tabs.currentIndex])

    def _enterPatient(self, name: str, answer: Any) -> None:
        self._enter(lambda volume, _key: self.logic.enterPatient(volume, **{name: answer}))

    def _enterFact(self, name: str, answer: Any) -> None:
        entries = {name: answer}
        if name == "role":
            role, _colon, primary = (answer or "").partition(":")
            entries = {"role": role or None, "same_cancer_as": primary or None}
        self._enter(lambda volume, key: self.logic.enterFacts(volume, key, **entries))

    def _enter(self, store: Callable[[Any, Any], object]) -> None:
        """An entry goes to the nodule that the form showed when it was made."""
        if self._subject is None:
            return
        self.status.say("")
        self.attempt(partial(store, *self._subject))
        self.nodules.changed()
        self.panel.refresh()


def _askedOf(nodule: Nodule) -> set[str]:
    """Return the questions that this nodule's look or entries raise, whatever the reason for the scan."""
    facts, result = nodule.record.facts, nodule.result
    isCancer = facts.role in ("primary", "multifocal") or facts.has_n_or_m or (result and result.measurements.is_mass)
    asked = {*_STAGE} if isCancer else set()
    asked |= {"cyst_change"} if facts.pattern == "cyst" else set()
    return asked | ({"spiculated"} if result and result.looks_spiculated else set())


def _addsTo(overall: Verdict, verdicts: list[Verdict]) -> bool:
    """Tell whether a verdict on the study says more than why a guideline is silent on the nodule."""
    return all((each.system, each.reason) != (overall.system, overall.reason) for each in verdicts)


def _roles(others: list[Nodule]) -> dict[str, str]:
    """The role "same-cancer" becomes a choice for each other nodule."""
    same = {f"{SAME_CANCER}:{each.key}": _("The same cancer as {name}").format(name=each.name) for each in others}
    return {role: label for role, label in ROLES.items() if role != SAME_CANCER} | same


def _answers(facts: Mapping[str, Any]) -> dict[str, Any]:
    isSeparate = facts.get("role") == SAME_CANCER
    return {**facts, "role": f"{SAME_CANCER}:{facts.get('same_cancer_as')}"} if isSeparate else dict(facts)
