"""Lung density in the words of a report."""

from collections.abc import Iterator

from lungseg.ct.density.result import BOTH_LUNGS, DensityResult, RegionDensity
from lungseg.ct.lobes.anatomy import LOBES, in_words
from lungseg.notices import has_code

EMPHYSEMA_FROM_PERCENT = 5.0  # Normal lungs reach a few per cent of LAA-950 through noise alone.
_LEAST_LOBE_ML = 50.0  # A smaller lobe is collapsed or cut off, so it is not named as the worst.
_PREDOMINANT_RATIO = 1.25  # A lobe that exceeds the whole lungs by less does not stand out.
_OPACITIES = {
    "Consolidation or collapse": ("consolidation_percent", 5.0),
    "Ground glass": ("ground_glass_percent", 15.0),
}
"""Each with the extent from which a lobe is named. Healthy lobes stay below these after a full breath."""


def density_sentence(density: DensityResult) -> str:
    both = density[BOTH_LUNGS]
    text = f"Lung density: LAA-950 {both.laa950_percent:.1f}%, Perc15 {both.perc15_hu:.0f} HU"
    if both.laa950_corrected_percent is not None:
        text += (
            f" (corrected for tracheal air: {both.laa950_corrected_percent:.1f}%, {both.perc15_corrected_hu:.0f} HU)"
        )
    return f"{text}."


def opacity_sentences(density: DensityResult) -> Iterator[str]:
    """Name the lobes, or without them the lungs, that hold much consolidation or ground glass."""
    places = {lobe.key: f"{in_words(name)} lobe" for name, lobe in LOBES.items() if lobe.key in density.opacities}
    places = places or {key: key.replace("_", " ") for key in density.opacities if key != BOTH_LUNGS}
    for kind, (field, least) in _OPACITIES.items():
        shares = {words: getattr(density.opacities[key], field) for key, words in places.items()}
        if named := sorted((each for each in shares if shares[each] >= least), key=lambda each: -shares[each]):
            caution = " A shallow breath looks the same." * (field == "ground_glass_percent")
            yield f"{kind}: {', '.join(f'{shares[each]:.0f}% of the {each}' for each in named)}.{caution}"


def diffuse_sentences(density: DensityResult) -> Iterator[str]:
    if (whole := density.opacities.get(BOTH_LUNGS)) and whole.is_diffuse:
        yield f"Consolidation, collapse or ground glass fills {whole.percent:.0f}% of the lungs."


def emphysema_sentences(density: DensityResult, is_seen: bool | None) -> Iterator[str]:
    """Name emphysema with its extent, if there is any. ``is_seen`` is the reader's answer, which overrules density."""

    def share(region: RegionDensity) -> float:
        """Noise alone puts healthy lung under the threshold, so a noisy scan is judged filtered."""
        filtered = region.laa950_filtered_percent
        return filtered if density.technique.looks_sharp and filtered is not None else region.laa950_percent

    percent = round(share(density[BOTH_LUNGS]), 1)
    if percent < EMPHYSEMA_FROM_PERCENT or has_code(density.warnings, "grey-values"):
        yield from ["Emphysema, as seen by the reader."] if is_seen else []
    elif is_seen is not False:
        lobes = {
            name: share(density[lobe.key])
            for name, lobe in LOBES.items()
            if lobe.key in density and density[lobe.key].volume_ml >= _LEAST_LOBE_ML
        }
        worst = max(lobes, key=lobes.__getitem__, default=None)
        where = ""
        if worst and lobes[worst] >= _PREDOMINANT_RATIO * percent:
            where = f", and {lobes[worst]:.0f}% of the {in_words(worst)} lobe, which is the worst"
        filtered = " after noise filtering" * bool(density.technique.looks_sharp and density.filtered)
        opening = "Emphysema" if is_seen else "Density suggests emphysema"
        yield f"{opening}: {percent:.0f}% of the lung volume lies under -950 HU{filtered}{where}."
