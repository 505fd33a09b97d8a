"""From the classified regions of the slices to candidates, each with the outline that its class gives it."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from lungseg.imaging.grid import Grid, as_point
from lungseg.nodules.detection.papers.model import PaperClassifiers
from lungseg.nodules.detection.papers.regions import SPACING_MM, Regions
from lungseg.nodules.detection.result import Candidate, score_cutoff
from lungseg.nodules.detection.volume import Volume

_MOST_REGIONS = 200
_LARGEST_NEIGHBOUR, _MOST_SLICES = 4.0, 20
"""A region in the next slice continues a nodule if it is at most this many times the area of the last one."""


def paper_candidates(volume: Volume, method: str, classifiers: PaperClassifiers) -> Iterator[Candidate]:
    """Yield the candidates, best first. One that passes takes in the regions that continue it in the next slices."""
    regions = Regions.of(volume, method)
    if not len(regions.centres):
        return
    scores, boxes = classifiers.scores(method, regions.features), ndimage.find_objects(regions.labels)
    is_free, areas = np.ones(len(scores), bool), np.exp(regions.features[:, 0])
    for best in np.argsort(-scores, kind="stable")[: min(np.count_nonzero(scores >= score_cutoff(1.0)), _MOST_REGIONS)]:
        if not is_free[best]:
            continue
        members, layer = [best], boxes[best][0]
        centre = np.rint(regions.centres[best, 1:]).astype(int)
        for step in (1, -1):
            last = best
            for z in range(layer.start + step, layer.start + step * _MOST_SLICES, step):
                other = regions.labels[z, *centre] - 1 if 0 <= z < len(regions.labels) else -1
                if other < 0 or not is_free[other] or areas[other] > _LARGEST_NEIGHBOUR * areas[last]:
                    break
                members.append(last := other)
        widest = members[int(areas[members].argmax())]
        is_free[members] = False
        sides = zip(*(boxes[member] for member in members), strict=True)
        box = tuple(slice(min(each.start for each in side), max(each.stop for each in side)) for side in sides)
        mask = np.isin(regions.labels[box], np.add(members, 1))
        corner = np.array([side.start for side in box]) * SPACING_MM + (0.5, 0, 0)
        grid = Grid(mask.shape, volume.grid.to_lps(corner), SPACING_MM, volume.grid.axes_lps)
        point = as_point(volume.grid.to_lps(regions.centres[widest]))
        yield Candidate(
            point, float(scores[best]), 2 * math.sqrt(areas[widest] / np.pi), mask=grid.to_image(mask.astype(np.uint8))
        )
