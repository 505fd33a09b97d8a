"""Taking back the actions that replace or remove a result."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import qt
import SimpleITK as sitk
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.imaging.grid import Grid
from lungseg.mrml import segments
from lungseg.mrml.dialogs import confirm
from lungseg.mrml.labelmaps import has_stored_edits
from lungseg.mrml.scene import Segmentation, present, remove_nodes
from lungseg.mrml.section import Section
from lungseg.mrml.study import SceneStudy, scene_study
from lungseg.mrml.tags import source_volume
from lungseg.study.state import StudyState
from lungseg.study.study import Study
from lungseg.study.undo import following_scan, for_undo

MOST_STEPS = 20  # Each step can hold whole masks.
SAMPLED = (slice(None, None, 16),) * 3  # These voxels are enough to tell a moved CT from a resampled one.


@dataclass(frozen=True)
class Step:
    node: Segmentation
    name: str
    """What the user did, to follow the word "Undo"."""
    revert: Callable[[], object]
    question: Callable[[], str] = str
    """What to ask if later work would be lost, or else ""."""


@dataclass(frozen=True)
class Change:
    """A study's states before and after an action. It holds no CT, so it keeps none alive."""

    grid: Grid
    sample: bytes
    before: StudyState
    after: StudyState

    @classmethod
    def of(cls, before: StudyState, study: Study) -> "Change":
        return cls(Grid.of(study.image), _sample(study.image), for_undo(before), for_undo(study.state))

    def revert(self, study: Study) -> None:
        if self.grid.matches(Grid.of(study.image)):
            study.undo(self.before, self.after)
        elif self.sample == _sample(study.image):
            study.undo(*following_scan(study.snapshot, self.grid, self.before, self.after))
        else:
            raise InputError(_("The CT has been warped since. Put it back as it was to undo this."))


def _sample(image: sitk.Image) -> bytes:
    return sitk.GetArrayViewFromImage(image)[SAMPLED].tobytes()


class UndoHistory:
    """The steps of one logic. They last until Slicer quits or their segmentation leaves the scene."""

    def __init__(self) -> None:
        self._steps: list[Step] = []

    def add(self, step: Step) -> None:
        self._steps = [*self._steps, step][-MOST_STEPS:]

    @contextmanager
    def changing(
        self, scene: SceneStudy, name: str, key: str | None, question: Callable[[], str] = str
    ) -> Iterator[Study]:
        """Do as ``scene.changing`` does, as a step whose Undo turns to the nodule of that key."""
        with scene.changing() as study:
            before = study.state
            yield study
            change = Change.of(before, study)
        node = scene.node

        def revert() -> None:
            now = scene_study(source_volume(node))
            with now.changing() as study:
                change.revert(study)
            now.select(key)

        self.add(Step(node, name, revert, question))

    def last(self, node: Segmentation | None) -> Step | None:
        self._steps = [step for step in self._steps if present(step.node)]
        return next((step for step in reversed(self._steps) if step.node is node), None)

    def undo(self, node: Segmentation | None) -> None:
        """Take back the last step on ``node``, without asking."""
        step = self.last(node)
        if step is None:
            raise InputError(_("There is nothing to undo."))
        step.revert()
        self._steps = [each for each in self._steps if each is not step]


class UndoButton:
    """Takes back the last step on the node that ``getNode`` gives, and passes ``done`` a message that says so."""

    def __init__(
        self,
        section: Section,
        button: qt.QPushButton,
        getNode: Callable[[], Segmentation | None],
        done: Callable[[str], object],
    ) -> None:
        self._section, self._button, self._getNode, self._done = section, button, getNode, done
        button.connect("clicked()", lambda: section.run(self._undo))

    def refresh(self) -> None:
        step = self._section.logic.history.last(self._getNode())
        self._section.enable(self._button, "" if step else _("There is nothing to undo."))
        if step and self._button.enabled:
            self._button.toolTip = _("Undo {action}.").format(action=step.name)

    def _undo(self, _progress: object) -> None:
        history, node = self._section.logic.history, self._getNode()
        step = history.last(node)
        if step and (not (question := step.question()) or confirm(question)):
            history.undo(node)
            self._done(_("Undone: {action}.").format(action=step.name))


def first_result_step(
    node: Segmentation,
    had_node: bool,
    attribute: str,
    keys: Collection[str],
    roles: Collection[str],
    has_points: Callable[[Segmentation], object],
) -> Step:
    """Return the way back from a node's first result. Segments that the user has added stay, and the node with them."""

    def question() -> str:
        ids = {key: each for key, each in segments.segment_ids(node).items() if key in keys}
        has_work = has_points(node) or any(segments.is_edited(node, ids[e]) or has_stored_edits(node, e) for e in ids)
        return _("Undo removes this result, with your edits and points. Go on?") if has_work else ""

    def remove() -> None:
        segments.write_segments(node, dict.fromkeys(keys), keep_edits=False)
        node.RemoveAttribute(attribute)
        remove_nodes([*map(node.GetNodeReference, roles), None if had_node or segments.segments_of(node) else node])

    return Step(node, _("Apply"), remove, question)
