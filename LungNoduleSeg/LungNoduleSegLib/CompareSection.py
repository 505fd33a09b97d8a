"""The comparison of the current CT with an earlier one."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from LungNoduleSegLib import Plots, Wording
from LungNoduleSegLib.FollowUp import priorOf
from LungNoduleSegLib.NodulesSection import NARROWEST_VIEW_MM, NodulesSection
from LungNoduleSegLib.ScanSection import ScanSection, dated
from LungNoduleSegLib.SideBySide import SideBySide
from lungseg.errors import Cancelled, InputError
from lungseg.guidelines.nodule import rounded
from lungseg.imaging.visit import MismatchError
from lungseg.mrml.dialogs import confirm
from lungseg.mrml.parameters import clear_on_removal, set_choices, show_value
from lungseg.mrml.section import Section
from lungseg.mrml.tables import RowTable
from lungseg.notices import has_code
from lungseg.progress import Progress
from lungseg.study.change import LesionChange, change_row, change_text
from lungseg.study.comparison import Comparison
from lungseg.study.same_patient import NO_INTERVAL

STATUS_NAMES = {  # in the order of their concern
    "growing": _("Growing"),
    "new": _("New"),
    "stable": _("Stable"),
    "shrinking": _("Shrinking"),
    "gone": _("Gone"),
    "not covered": _("Not covered"),
}
ASK_INTERVAL = _("The scans have no dates, so their order is not checked. Enter the interval to get doubling times.")
CANCELLED = _("The comparison is out of date. Press Compare.")


class CompareSection(Section):
    title = _("Compare with an earlier CT")
    tab = _("Compare")
    uiFile = "UI/LungNoduleSegCompare.ui"
    parameters = {"SideBySide": "sideBySideCheck"}

    def setup(self) -> None:
        self.scan, self.nodules = self.panel.section(ScanSection), self.panel.section(NodulesSection)
        self.followUp, self.views = self.logic.followUp, SideBySide(self)
        self.scan.fromEarlierScan = self.views.inCurrentScan
        self._table = RowTable(self.ui.changeTable, lambda key: self.attempt(lambda: self._goTo(key)))
        self._shownFor: object = None
        self._offered: object = None
        self._selected: tuple[int | None, int | None] | None = None
        self._problem = ""
        clear_on_removal(self.ui.earlierSelector)
        self.ui.earlierSelector.connect("currentNodeChanged(vtkMRMLNode*)", lambda: self.later(self.panel.refresh, 0))
        self.ui.compareButton.connect("clicked()", lambda: self.run(self._compare))
        self.ui.clearButton.connect("clicked()", lambda: self._edit(self.followUp.remove))
        self.ui.daysBox.connect("valueChanged(int)", self._onDaysChanged)
        self.ui.partnerBox.connect("currentIndexChanged(int)", lambda: self._edit(self._match))
        self.ui.targetCheck.connect("clicked()", lambda: self._edit(self._markTarget))
        self.ui.curveButton.connect("clicked()", lambda: self.attempt(self._plot))

    @property
    def comparison(self) -> Comparison | None:
        """None while there is none, or it has yet to catch up with a change."""
        return self.followUp.known(self.volume) if self._earlier else None

    @property
    def selected(self) -> LesionChange | None:
        lesions = comparison.lesions if (comparison := self.comparison) else ()
        return next((each for each in lesions if _key(each) == self._selected), None)

    @property
    def _earlier(self) -> Any:
        return self.followUp.earlierOf(self.volume) if self.scan.study else None

    def refresh(self) -> None:
        ui, isBusy = self.ui, self.panel.busy
        for widget in (ui.earlierSelector, ui.daysBox, ui.resultBox):
            widget.enabled = not isBusy
        if not isBusy:
            self._showInputs()
        chosen, obstacle = ui.earlierSelector.currentNode(), self.scan.obstacle
        ui.earlierSelectorLabel.text = dated(chosen, _("Earlier CT of {day}:"), _("Earlier CT:"))
        if chosen is None or chosen is self.volume:
            obstacle = obstacle or _("Load this patient's earlier CT, and choose it here.")
        self.enable(ui.compareButton, obstacle, hint=True)
        if isBusy:
            return
        comparison = self.comparison
        if self._earlier and not comparison:
            self.later(self._catchUp)
        if self._earlier is None or self._problem:
            self.views.hide()
        if self._problem:
            self.status.hint(self._problem)
        ui.resultBox.visible = self._earlier is not None
        if comparison or self._problem:
            self._showResult(comparison)
        if comparison:
            self._showViews(comparison)

    def enter(self) -> None:
        self.refresh()

    def exit(self) -> None:
        self.views.hide()
        self.scan.showOutlines()

    def sceneClosing(self) -> None:
        super().sceneClosing()
        self.views.hide()
        self._shownFor = self._offered = None

    def _showInputs(self) -> None:
        """Each CT has its own earlier scan and interval. Until it is compared, its prior is offered."""
        volume, earlier = self.volume, self._earlier
        shownFor = [each and each.GetID() for each in (volume, earlier)]
        if shownFor != self._shownFor:
            self._shownFor, self._selected, self._problem, self._offered = shownFor, None, "", None
            self.ui.earlierSelector.setCurrentNode(earlier)
            show_value(self.ui.daysBox, round(self.followUp.enteredDays(volume) or 0) if earlier else 0)
            self.views.release()
            self.status.say("")
        if not earlier and volume and (prior := priorOf(volume)) and prior.GetID() != self._offered:
            self._offered = prior.GetID()
            self.ui.earlierSelector.setCurrentNode(prior)

    def _showResult(self, comparison: Comparison | None) -> None:
        ui, change = self.ui, self.selected
        lesions = comparison.lesions if comparison else ()
        self._table.show({_key(each): _row(each) for each in lesions}, self._selected)
        ui.summaryLabel.text = _summaryHtml(comparison) if comparison else ""
        ui.selectedBox.visible = change is not None
        if comparison is None or change is None:
            return
        ui.changeLabel.text = Wording.noteHtml(change.name, change_text(change), change.warnings)
        ui.targetCheck.checked = change.is_target
        self.enable(
            ui.curveButton, "" if change.growth_curve else _("A curve takes three visits with their intervals.")
        )
        other, number = (comparison.earlier, change.earlier_number) if change.later else (comparison.later, None)
        partners = {"": _("No lesion")} | {str(each.number): each.name for each in other.lesions if each.result}
        ui.partnerBoxLabel.text = _("In the earlier CT:") if change.later else _("In the current CT:")
        set_choices(ui.partnerBox, partners)
        show_value(ui.partnerBox, str(number or ""))

    def _showViews(self, comparison: Comparison) -> None:
        if self.ui.sideBySideCheck.checked and self.panel.isEntered:
            self.views.show(self.volume, self._earlier, comparison.registration)
        else:
            self.views.hide()
        if self.panel.isEntered:
            self.scan.showOutlines()

    def _catchUp(self) -> None:
        """Follow what has been done to the lesions of either scan. A problem is tried again after the next change."""
        if self.panel.busy or not self.panel.isSettled:
            self.later(self._catchUp)
            return
        if self._earlier is None or self.comparison or self._problem == CANCELLED:
            return
        if not self._problem:
            self.run(self._update)
            return
        before = self._problem
        with self.panel.holdingBack():
            self._update(None)
        if self._problem != before:
            self.panel.refresh()

    def _update(self, progress: Progress | None) -> None:
        try:
            self.followUp.current(self.volume, progress)
            self._problem = ""
            self._drawn()
        except InputError as error:
            self._problem = str(error)
        except Cancelled:
            self._problem = CANCELLED

    def _compare(self, progress: Progress) -> None:
        scans, days = (self.volume, self.ui.earlierSelector.currentNode()), self.ui.daysBox.value or None
        try:
            self.followUp.compare(*scans, days, progress=progress)
        except MismatchError as refusal:
            if not confirm(_("{doubt} Compare them anyway?").format(doubt=refusal.doubt)):
                raise Cancelled(refusal.doubt) from None
            self.followUp.compare(*scans, days, insist=True, progress=progress)
        self._problem = ""
        self.views.release()
        self._drawn()
        self.later(self._goToFirst, 0)

    def _goToFirst(self) -> None:
        """Show the lesion whose change matters most, in both scans."""
        if (comparison := self.comparison) and comparison.lesions:
            self._goTo(_key(min(comparison.lesions, key=lambda each: list(STATUS_NAMES).index(each.status))))

    def _drawn(self) -> None:
        self.logic.updateDisplay(self._earlier)
        self.nodules.changed()

    def _edit(self, action: Callable[[Any], object]) -> None:
        """Call ``action`` with the current CT, and show what has come of it."""
        if self.panel.isSettled and self._earlier:
            self.attempt(lambda: action(self.volume))
            self.nodules.changed()
            self.panel.refresh()

    def _onDaysChanged(self) -> None:
        if self.ui.earlierSelector.currentNode() is self._earlier:
            self._edit(lambda volume: self.followUp.enterDays(volume, self.ui.daysBox.value or None))

    def _match(self, volume: Any) -> None:
        if (change := self.selected) is None:
            return
        if chosen := int(self.ui.partnerBox.currentData or 0):
            pair = (chosen, change.later_number) if change.later_number else (change.earlier_number or 0, chosen)
            self._selected = None, self.followUp.match(volume, *pair, True)
        elif change.earlier_number and change.later_number:
            self._selected = None, self.followUp.match(volume, change.earlier_number, change.later_number, False)

    def _markTarget(self, volume: Any) -> None:
        if change := self.selected:
            scan = volume if change.later else self._earlier
            with self.logic.study(scan).changing() as study:
                study.enter_facts(
                    change.later_number or change.earlier_number, recist_target=self.ui.targetCheck.checked
                )

    def _goTo(self, key: tuple[int | None, int | None]) -> None:
        self._selected = key
        if change := self.selected:
            if change.later_number:
                self.nodules.select(self.scene.current().lesion(change.later_number).key)
            self.nodules.announceSelection()
            sizeMm = max(each.measurements.longest_diameter_mm for each in (change.earlier, change.later) if each)
            self.scan.goTo(change.later_lps, sizeMm, NARROWEST_VIEW_MM)
            self.views.centreEarlier(change.earlier_lps)
        self.panel.refresh()

    def _plot(self) -> None:
        if (change := self.selected) and change.growth_curve:
            chart = Plots.growth(self.scene.node, change.name, change.growth_curve)
            slicer.modules.plots.logic().ShowChartInLayout(chart)


def _key(change: LesionChange) -> tuple[int | None, int | None]:
    """A row is named by its lesion in the current CT if it has one, so that it outlasts a change of its match."""
    return (None, change.later_number) if change.later else (change.earlier_number, None)


def _row(change: LesionChange) -> dict[str, str]:
    sizes = (
        str(rounded(each.measurements.mean_diameter_mm)) if each else "–" for each in (change.earlier, change.later)
    )
    percent, days = change.volume_change_percent, change_row(change)["doubling_time_days"]
    return {
        _("Name"): change.name,
        _("Status"): STATUS_NAMES[change.status] + (" ⚠" if change.warnings else ""),
        _("Mean, mm"): " → ".join(sizes),
        _("Volume"): "" if percent is None else f"{round(percent):+}%",
        _("VDT, d"): "" if days is None else f"{days:.0f}",
    }


def _summaryHtml(comparison: Comparison) -> str:
    text = _("{days:g} days apart.").format(days=comparison.days) if comparison.days else ""
    if not comparison.lesions:
        text += " " + _("Neither CT has a nodule yet. Each one that you add is looked for in the other.")
    warnings = [ASK_INTERVAL if has_code([each], NO_INTERVAL.code) else each for each in comparison.warnings]
    response = comparison.recist
    hasTargets = response.value or any(each.is_target for each in comparison.lesions)
    return Wording.noteHtml("", text, warnings) + (Wording.verdictsHtml(_("Targets"), [response]) if hasTargets else "")
