"""From examples to a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lungseg.progress import Progress, span
from lungseg.shape.model import LearnedShapes, learn_shapes
from lungseg.shape.profiles import ProfileModel
from lungseg.xray.boundary import PROFILE_STEPS, grey_profiles, learn_boundary
from lungseg.xray.examples import Example
from lungseg.xray.groups import LEAST_GROUP_CASES, Grouper, learn_grouper
from lungseg.xray.layout import STANDARD, Layout
from lungseg.xray.learn_locator import learn_locator
from lungseg.xray.model import UNGROUPED, Appearance, GroupModel, XrayModel, group_key
from lungseg.xray.settings import GROUPS, PRIMARY_ROUTES, XrayTrainingSettings

_CHEST_UNITS = 100  # The shapes' lengths are then per cent of the chest's size.
_MOST_SHAPES = 1000  # More copies add time and no new modes.
_MOST_CASES_FOR_GROUPER = 800  # The time of its SVM grows with the square of their number.


def learn_appearance(examples: Sequence[Example], progress: Progress | None = None) -> Appearance:
    """Every example needs its film."""
    locator = learn_locator(examples, span(progress, 0, 0.5))
    boundary = learn_boundary(examples, span(progress, 0.5, 0.97))
    return Appearance(locator, boundary, learn_grouper(examples[:_MOST_CASES_FOR_GROUPER]))


def learn_model(
    examples: Sequence[Example],
    appearance: Appearance,
    settings: XrayTrainingSettings,
    provenance: Mapping[str, Any],
    progress: Progress | None = None,
    profiles_from: XrayModel | None = None,
    *,
    grouped: bool = True,
) -> XrayModel:
    """``examples`` start with one of each case. Grey profiles come from those with a film, or from another model."""
    report, layout = span(progress), Layout(settings.points)
    count = len({example.case for example in examples})
    examples = examples[: max(count, _MOST_SHAPES)]
    shapes = np.stack([example.landmarks(layout) for example in examples])
    shapes *= _CHEST_UNITS / np.array([layout.chest_size(shape) for shape in shapes])[:, None, None]
    grey = {} if profiles_from else _profiles_by_example(examples, layout)
    members = {UNGROUPED: np.arange(len(examples))} | (_members(examples, appearance.grouper) if grouped else {})
    learned: dict[str, LearnedShapes] = {}
    groups: dict[str, GroupModel] = {}
    for done, (key, chosen) in enumerate(members.items()):
        learned[key] = _learn_shapes(
            shapes[chosen], settings, span(report, done / len(members), (done + 1) / len(members))
        )
        seen = [grey[index] for index in chosen.tolist() if index in grey]
        if profiles_from:
            profiles = _converted_profiles(profiles_from, layout)
        elif len(seen) < LEAST_GROUP_CASES:
            profiles = groups[UNGROUPED].profiles
        else:
            profiles = tuple(ProfileModel.learn(level) for level in np.stack(seen, axis=1))
        groups[key] = GroupModel(learned[key].model, profiles)
    whole = learned[UNGROUPED]
    return XrayModel(layout, appearance, groups, whole.sparse_error[:count], whole.explained, provenance)


def _learn_shapes(shapes: np.ndarray, settings: XrayTrainingSettings, progress: Progress) -> LearnedShapes:
    robust = settings.method == "rpca"
    return learn_shapes(
        shapes, settings.modes, robust=robust, weight=settings.weight, robust_covariance=robust, progress=progress
    )


def _members(examples: Sequence[Example], grouper: Grouper) -> dict[str, np.ndarray]:
    """Return the examples of each group of each route."""
    members, cases = {}, np.array([example.case for example in examples])
    labels = []
    for example in examples:
        film, points = None if example.pixels is None else example.film(), example.landmarks(STANDARD)
        labels.append([grouper.group(route, film, points) for route in PRIMARY_ROUTES])
    for route, group in np.ndindex(len(PRIMARY_ROUTES), len(GROUPS)):
        chosen = np.flatnonzero(np.array(labels)[:, route] == group)
        if len(set(cases[chosen])) >= LEAST_GROUP_CASES:
            members[group_key(PRIMARY_ROUTES[route], group)] = chosen
    return members


def _profiles_by_example(examples: Sequence[Example], layout: Layout) -> dict[int, np.ndarray]:
    """(resolutions, landmarks, samples) for each example that has a film."""
    found = {}
    for index, example in enumerate(examples):
        if example.pixels is not None:
            film, points = example.film(), example.landmarks(layout)
            normals, size = layout.normals(points), layout.chest_size(points)
            levels = [grey_profiles(film, points, normals, step * size)[0] for step in PROFILE_STEPS]
            found[index] = np.stack(levels)
    return found


def _converted_profiles(model: XrayModel, layout: Layout) -> tuple[ProfileModel, ...]:
    nearest = np.abs(layout.places[:, None] - model.layout.places).argmin(axis=1)
    return tuple(
        ProfileModel(each.means[nearest], each.whitening[nearest]) for each in model.groups[UNGROUPED].profiles
    )
