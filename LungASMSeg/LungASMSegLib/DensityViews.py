"""Lung density as the rows, the line of technique and the histogram of a panel."""

import numpy as np
import qt
from slicer.i18n import tr as _

from LungASMSegLib.Charts import HEIGHT, TEXT_COLOUR, WIDTH, chart, pen
from lungseg.ct.density.result import BINS_HU, BOTH_LUNGS, EMPHYSEMA_HU, GAS_TRAPPING_HU, DensityResult
from lungseg.mrml.lobes import CLASS_COLOURS
from lungseg.study.parts.density import region_name

VIEWS = {
    "general": _("Volume, mass and emphysema"),
    "attenuation": _("Low and high attenuation"),
    "laa950": _("LAA-950 with its corrections, %"),
    "perc15": _("Perc15 with its corrections, HU"),
    "aeration": _("Aeration"),
    "opacities": _("Ground glass and consolidation"),
}
VARIANTS = {_("Raw"): "", _("For air"): "_corrected", _("Filtered"): "_filtered", _("Both"): "_filtered_corrected"}
CLASS_NAMES = (_("Over-inflated"), _("Normal"), _("Poor"), _("None"))
FROM_HU, TO_HU, BAR_HU = -1030, 130, 10
LEFT, TOP, BOTTOM, BAR_PIXELS = 16, 22, HEIGHT - 18, 3


def densityRows(density: DensityResult, view: str) -> list[dict[str, str]]:
    laaHu, names = density.thresholds.laa_hu, [f"{name}_percent" for name in CLASS_COLOURS]
    own = {} if laaHu in (EMPHYSEMA_HU, GAS_TRAPPING_HU) else {f"LAA-{-laaHu}, %": "laa_percent"}
    columns = {
        "general": {_("Volume, ml"): "volume_ml", _("Mass, g"): "mass_g", _("Mean, HU"): "mean_hu"}
        | {"LAA-950, %": "laa950_percent"},
        "attenuation": {"LAA-950, %": "laa950_percent", "LAA-856, %": "laa856_percent", **own}
        | {"HAA, %": "haa_percent", "Perc15": "perc15_hu"},
        "laa950": {title: f"laa950{variant}_percent" for title, variant in VARIANTS.items()},
        "perc15": {title: f"perc15{variant}_hu" for title, variant in VARIANTS.items()},
        "aeration": {f"{title}, %": name for title, name in zip(CLASS_NAMES, names, strict=True)},
        "opacities": {_("Ground glass, %"): "ground_glass_percent", _("Consolidation, %"): "consolidation_percent"},
    }[view]

    def cell(region: str, name: str) -> str:
        if (value := getattr(density[region], name)) is None:
            return "–"
        return f"{value:.1f}" if name.endswith("_percent") or 0 < value < 10 else f"{value:.0f}"

    return [{_("Region"): region_name(key)} | {t: cell(key, name) for t, name in columns.items()} for key in density]


def techniqueText(density: DensityResult) -> str:
    technique = density.technique
    text = _("Slices of {mm:.3g} mm, kernel {kernel}. ")
    if technique.tracheal_air_hu is not None:
        text += _("Air in the trachea {hu:.0f} HU. ").format(hu=technique.tracheal_air_hu)
    text += (
        _("Without airways and outlined lesions.")
        if density.keep_masses
        else _("Without airways, masses and outlined lesions.")
    )
    return text.format(mm=technique.slice_thickness_mm, kernel=technique.kernel or _("not recorded"))


def histogram(density: DensityResult, region: str) -> qt.QPixmap:
    """The bars have the overlay's colours, so the picture is its legend too."""
    region = region if region in density else BOTH_LUNGS
    edges = np.arange(FROM_HU, TO_HU + 1, BAR_HU)
    counts = np.histogram(BINS_HU, edges, weights=density.histograms[region].counts)[0]
    heights = np.ceil((BOTTOM - TOP) * np.sqrt(counts / max(counts.max(), 1))).astype(int).tolist()
    colours = [qt.QColor(*each) for each in CLASS_COLOURS.values()]
    classes = np.digitize(edges[:-1] + BAR_HU / 2, density.thresholds.aeration_limits_hu).tolist()

    def x(hu: int) -> int:
        return LEFT + BAR_PIXELS * (hu - FROM_HU) // BAR_HU

    def draw(painter: qt.QPainter) -> None:
        for hu, height, kind in zip(edges.tolist(), heights, classes, strict=False):
            painter.fillRect(x(hu), BOTTOM - height, BAR_PIXELS, height, colours[kind])
        painter.setPen(pen(TEXT_COLOUR))
        painter.drawLine(LEFT, BOTTOM, x(TO_HU), BOTTOM)
        painter.drawLine(x(density.thresholds.laa_hu), TOP, x(density.thresholds.laa_hu), BOTTOM)
        painter.drawText(0, 13, _("{region}: voxels by HU, on a square-root scale").format(region=region_name(region)))
        for hu in range(-1000, 1, 200):
            painter.drawLine(x(hu), BOTTOM, x(hu), BOTTOM + 3)
            painter.drawText(x(hu) - 3 * len(str(hu)), HEIGHT - 2, str(hu))
        for row, (name, colour) in enumerate(zip(CLASS_NAMES, colours, strict=True)):
            painter.fillRect(WIDTH - 120, TOP + 2 + 16 * row, 10, 10, colour)
            painter.drawText(WIDTH - 105, TOP + 12 + 16 * row, name)

    return chart(draw)
