"""Measurements and verdicts as the panel shows them. Functions that end in Html escape what the user has typed."""

from collections.abc import Sequence
from html import escape

from slicer.i18n import tr as _

from lungseg.ct.lobes.anatomy import LOBES
from lungseg.export.page import heading, shown
from lungseg.guidelines import Assessment, Status, Verdict, brock, lung_rads, tnm
from lungseg.guidelines.entries import GROUND_GLASS, PART_SOLID, TEXTURES
from lungseg.guidelines.nodule import rounded
from lungseg.mrml.nodules import Nodule
from lungseg.mrml.status import HINT_STYLE, WARNING_STYLE
from lungseg.nodules.result import Measurements

SHORT_SIDES = {"right": _("R"), "left": _("L"), None: "?"}
SHORT_TYPES = TEXTURES | {GROUND_GLASS: _("GGN")}
# The table has room for one: the first that has a value for any nodule.
CATEGORY_COLUMNS = {lung_rads.SYSTEM: _("Lung-RADS"), tnm.SYSTEM: _("cT"), brock.SYSTEM: _("Brock")}
SHORT_LOBES = dict(zip(LOBES, (_("RUL"), _("RML"), _("RLL"), _("LUL"), _("LLL")), strict=True))
MM3_IN_ML = 1000
LONGEST_CAPTION = 20


def tableRow(nodule: Nodule, assessment: Assessment) -> dict[str, str]:
    given = {each.system for each in assessment.verdicts if each.value}
    system = next((each for each in CATEGORY_COLUMNS if each in given), tnm.SYSTEM)
    titles = (_("Site"), _("Type"), _("Size, mm"), CATEGORY_COLUMNS[system], _("Susp."))
    cells = ["", _("Not measured"), "", "", ""]
    if nodule.result is not None:
        measured, verdict = nodule.result.measurements, assessment.get(system, nodule.name)
        lobe = measured.lobe and SHORT_LOBES[measured.lobe] + "?" * bool(measured.lobe_note)
        cells = [
            lobe or SHORT_SIDES[measured.side],
            SHORT_TYPES[measured.nodule_type],
            f"{rounded(measured.long_axis_mm)} × {rounded(measured.short_axis_mm)}",
            _category(verdict),
            f"{nodule.result.suspicion:.2f}",
        ]
    isCandidate = not (nodule.record.is_reviewed or nodule.record.given_name)  # It would take two lines.
    name = _("Cand. {number}").format(number=nodule.record.number) if isCandidate else nodule.name
    return {_("Name"): name, **dict(zip(titles, cells, strict=True))}


def summaryHtml(nodule: Nodule) -> str:
    name = f"<b>{escape(nodule.name)}</b>" + (_(" (edited)") if nodule.isEdited else "")
    if nodule.result is None:
        return name + _styled(f"⚠ {nodule.problem}", WARNING_STYLE)
    warnings = (
        _styled(f"⚠ {warning}", WARNING_STYLE)
        for warning in (*nodule.result.warnings, nodule.result.measurements.lobe_note)
        if warning
    )
    highlights = ", ".join(each.replace(" ", "\N{NO-BREAK SPACE}") for each in _highlights(nodule.result.measurements))
    note = _styled(_("Susp.: suspicion by its look, not a probability of cancer."), HINT_STYLE)
    return f"{name}: {escape(highlights)}.{''.join(warnings)}{note}"


def detailsHtml(nodule: Nodule) -> str:
    row = nodule.result.measurements.as_row() if nodule.result else {}
    cells = (
        f"<td>{escape(heading(key))}</td><td align=right>{escape(shown(value))}</td>" for key, value in row.items()
    )
    return f"<table width=100%>{''.join(f'<tr>{each}</tr>' for each in cells)}</table>"


def verdictsHtml(title: str, verdicts: Sequence[Verdict]) -> str:
    """List the verdicts with a value first. The rest say in grey what they lack, or why they do not apply."""
    lines = [f'<div style="margin-top: 6px"><b>{escape(title)}</b></div>']
    for each in sorted(verdicts, key=lambda each: (not each.value, each.status is Status.NOT_APPLICABLE)):
        if each.value:
            text = f"{escape(each.system)}: <b>{escape(each.full_text)}</b><br>{escape(each.reason)}"
        else:
            text = f'<span style="{HINT_STYLE}">{escape(each.system)} – {escape(each.reason)}</span>'
        lines.append(f'<div style="margin-left: 10px; margin-top: 3px">{text}</div>')
    return "".join(lines)


def noteHtml(title: str, text: str, warnings: Sequence[str]) -> str:
    lead = f"<b>{escape(title)}</b>: " if title else ""
    return f"<div>{lead}{escape(text)}</div>" + "".join(_styled(f"⚠ {each}", WARNING_STYLE) for each in warnings)


def volumeText(volumeMm3: float) -> str:
    return f"{volumeMm3:.0f} mm³" if volumeMm3 < 10 * MM3_IN_ML else f"{volumeMm3 / MM3_IN_ML:.1f} ml"


def caption(name: str, instead: str) -> str:
    """Return a name for a button or a tab, where "&" marks a shortcut, or ``instead`` if it is too long."""
    return name.replace("&", "&&") if len(name) <= LONGEST_CAPTION else instead


def _category(verdict: Verdict | None) -> str:
    """In brackets while it is not known to be a lung cancer."""
    if verdict is None or not verdict.value:
        return "–"
    value = "/".join(each.removeprefix("c") for each in (verdict.value, verdict.alternative) if each)
    return f"({value})" if verdict.status is Status.CONDITIONAL else value


def _highlights(measured: Measurements) -> list[str]:
    parts = [
        _("mean diameter {mm} mm").format(mm=rounded(measured.mean_diameter_mm)),
        _("longest {mm} mm").format(mm=rounded(measured.longest_diameter_mm)),
        volumeText(measured.volume_mm3),
        f"{measured.mean_hu:.0f} HU",
    ]
    if measured.nodule_type == PART_SOLID:
        parts.insert(2, _("solid part up to {mm} mm").format(mm=rounded(measured.solid_longest_diameter_mm)))
    if measured.other_type:
        parts.append(_("perhaps {texture}").format(texture=TEXTURES[measured.other_type].lower()))
    if measured.wall_thickness_mm is not None:
        parts.append(_("cavity with a wall up to {mm} mm").format(mm=rounded(measured.wall_thickness_mm)))
    if measured.calcification != "none":
        parts.append(_("{pattern} calcification").format(pattern=measured.calcification))
    return parts + ([_("touches the pleura")] if measured.pleural_contact else [])


def _styled(text: str, style: str) -> str:
    return f'<div style="{style}">{escape(text)}</div>'
