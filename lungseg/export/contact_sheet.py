"""A cohort at a glance: one card a study, the doubtful ones first."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np

from lungseg.export.findings import Findings, Row
from lungseg.export.page import group, heading, pairs, tag, write_page
from lungseg.export.pictures import Painter, tiled
from lungseg.export.tables import columns_of
from lungseg.files import written_whole

THUMBNAIL_PIXELS = 260
# Iglewicz and Hoaglin's rule: a value is unusual beyond 3.5 standard deviations, estimated from the median deviation.
UNUSUAL_SCORE, DEVIATIONS_PER_MEDIAN = 3.5, 1.4826
LEAST_COHORT = 8  # Fewer studies give no spread to call one unusual by.
_MOST_NUMBERS_ON_A_CARD = 14


@dataclass(frozen=True)
class Card:
    """A study with a ``problem`` has no thumbnail or report."""

    name: str
    problem: str
    warnings: Sequence[str]
    row: Row
    thumbnail: Path
    report: Path | None
    is_accepted: bool = False


def write_thumbnail(findings: Findings, path: Path) -> None:
    with written_whole(path) as scratch:
        tiled(Painter(findings).overview(THUMBNAIL_PIXELS, brief=True), columns=2).save(scratch, "JPEG", quality=85)


def doubtful_first(cards: Sequence[Card]) -> list[int]:
    """Return the cards' indices: failures, then warnings, then values far from the cohort's, and last the accepted."""
    return _order(cards, _scores([card.row for card in cards]))


def _order(cards: Sequence[Card], scores: Sequence[dict[str, float]]) -> list[int]:
    keys = [
        (not card.problem, card.is_accepted, -len(card.warnings), -max(score.values(), default=0))
        for card, score in zip(cards, scores, strict=True)
    ]
    return sorted(range(len(cards)), key=keys.__getitem__)


def write_contact_sheet(cards: Sequence[Card], path: Path) -> None:
    """Write the cards, the doubtful first. Their files lie below the page's folder."""
    scores = _scores([card.row for card in cards])
    ranked = [(cards[index], scores[index]) for index in _order(cards, scores)]
    failed, warned = sum(bool(card.problem) for card in cards), sum(bool(card.warnings) for card in cards)
    body = [
        tag(
            "p", f"Studies: {len(cards)}. Without a result: {failed}. With warnings: {warned}. The doubtful come first."
        ),
        group("div", (group("section", _card(*pair, path.parent)) for pair in ranked), "cards"),
    ]
    write_page("Contact sheet", body, path)


def _numbers(row: Row) -> dict[str, float]:
    return {key: value for key, value in row.items() if isinstance(value, int | float) and not isinstance(value, bool)}


def _scores(rows: Sequence[Row]) -> list[dict[str, float]]:
    """How far each value lies from the cohort's median, in robust standard deviations."""
    numbers = [_numbers(row) for row in rows]
    scores: list[dict[str, float]] = [{} for _ in rows]
    for key in columns_of(numbers):
        holders = [index for index, row in enumerate(numbers) if key in row]
        values = np.array([numbers[index][key] for index in holders])
        deviations = np.abs(values - np.median(values))
        spread = DEVIATIONS_PER_MEDIAN * (np.median(deviations) or deviations.mean())
        if len(values) >= LEAST_COHORT and spread:
            for index, deviation in zip(holders, deviations, strict=True):
                scores[index][key] = deviation / spread
    return scores


def _card(card: Card, scores: dict[str, float], folder: Path) -> Iterator[str]:
    def link(path: Path) -> str:
        return quote(path.relative_to(folder).as_posix())

    yield tag("h3", card.name + " (accepted)" * card.is_accepted)
    if card.problem:
        yield tag("p", card.problem, "error")
        return
    picture = f'<img loading="lazy" alt="Overlay; opens the report" src="{link(card.thumbnail)}">'
    yield f'<a href="{link(card.report)}">{picture}</a>' if card.report else picture
    yield from (tag("p", warning, "warning") for warning in card.warnings)
    if unusual := [heading(key) for key, score in scores.items() if score > UNUSUAL_SCORE]:
        yield tag("p", f"Unusual in this cohort: {', '.join(unusual)}.", "notice")
    numbers = dict(list(_numbers(card.row).items())[:_MOST_NUMBERS_ON_A_CARD])
    yield pairs(numbers, per_column=max(1, math.ceil(len(numbers) / 2)))
