"""The steps of a study that stage a cancer: its proposals and their answers, distances, and lymph nodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lungseg.errors import InputError
from lungseg.guidelines import Verdict, stage
from lungseg.guidelines.entries import Question
from lungseg.guidelines.nodes import as_station
from lungseg.imaging.grid import as_point
from lungseg.progress import Progress, span
from lungseg.staging.contacts import Surroundings, surroundings_of
from lungseg.staging.great_vessels import GreatVessels
from lungseg.staging.nodes import NodeResult, outline_node
from lungseg.staging.pleura import PleuraResult
from lungseg.study.lesion_steps import LesionSteps
from lungseg.study.lymph_nodes import LymphNode
from lungseg.study.part import without_keys
from lungseg.study.parts import ANATOMY, CHEST, GREAT_VESSELS, LESIONS, LOBES, NODE_SEARCH, PLEURA, SURROUNDINGS
from lungseg.study.parts.chest import known_surroundings
from lungseg.study.proposals import SAME_CANCER, Proposal, is_same_node, proposals


class StagingSteps(LesionSteps):
    def propose_stage(self, progress: Progress | None = None) -> list[Proposal]:
        """Measure the pleura, the great vessels and each lesion's contacts, search for nodes, and return ``proposals``.

        Where the scan can have no anatomy, ``state.problems`` says why.
        """
        self._attempt_all(span(progress, 0.0, 0.7), LOBES, ANATOMY)
        if self.state.anatomy:
            self._attempt_all(span(progress, 0.7), PLEURA, SURROUNDINGS, GREAT_VESSELS, NODE_SEARCH)
        return self.proposals

    @property
    def proposals(self) -> list[Proposal]:
        """What the image suggests for T, N, M and Lung-RADS S. Each counts only once ``answer`` confirms it."""
        self.refresh(LESIONS, PLEURA, SURROUNDINGS, GREAT_VESSELS, NODE_SEARCH)
        return proposals(self.state)

    def answer(self, key: str, is_confirmed: bool | None = True, progress: Progress | None = None) -> None:
        """Confirm or deny the proposal with this key. None opens it again.

        An answer that is stored can be changed even if the image no longer suggests its proposal.
        """
        offered = {each.key: each for each in proposals(self.state)}
        if is_confirmed is not None:
            Question("The answer", "").check(is_confirmed)
        if key not in offered and key not in self.state.answers:
            raise InputError(f"Nothing is proposed as '{key}'. The proposals are: {', '.join(offered) or 'none'}.")
        if key in offered and offered[key].category == "N":
            self._answer_node(offered[key], is_confirmed, progress)
            return
        lesion_key, _, what = key.partition(":")
        lesion, main = self.state.lesion_with(lesion_key), self.state.main_tumour
        if lesion and what == SAME_CANCER and main and is_confirmed:
            self.enter_facts(main.number, role=main.facts.role or "primary")
            self.enter_facts(lesion.number, role=SAME_CANCER, same_cancer_as=main.key)
            is_confirmed = None  # The entries now hold the answer.
        elif lesion and what == SAME_CANCER == lesion.facts.role:
            self.enter_facts(lesion.number, role=None, same_cancer_as=None)
        elif lesion and what == lesion.facts.invasion and not is_confirmed:
            self.enter_facts(lesion.number, invasion=None)
        answers = without_keys(self.state.answers, [key]) | ({} if is_confirmed is None else {key: is_confirmed})
        self.state = replace(self.state, answers=answers)

    def confirm_stage(self) -> Verdict | None:
        """Deny the open proposals, take the main tumour as N0 M0 unless more is known, and return its stage group."""
        if (main := self.state.main_tumour) is None:
            raise InputError("There is no tumour to stage. Outline or accept it first.")
        usual = {"role": "primary", "invasion": "none", "n_category": "N0", "m_category": "M0"}
        self.enter_facts(main.number, **usual | main.facts.entered())
        for each in proposals(self.state):
            if each.answer is None and each.category != "S":
                self.answer(each.key, False)
        return self.assessment.get(stage.SYSTEM, self.state.names[main.key])

    @property
    def pleura(self) -> PleuraResult:
        """Any effusion and pneumothorax, found now if that has not been done."""
        return self.ensure(PLEURA)

    @property
    def great_vessels(self) -> GreatVessels:
        """The diameters of the ascending aorta and the main pulmonary artery, measured now if need be."""
        return self.ensure(GREAT_VESSELS)

    def distances_mm(self, number: int, progress: Progress | None = None) -> dict[str, float | None]:
        """Return how far a lesion's surface lies from each structure: 0 on contact, and None if the scan lacks it."""
        return dict(self.surroundings(number, progress).distances_mm)

    def surroundings(self, number: int, progress: Progress | None = None) -> Surroundings:
        """Return a lesion's distances and contacts, after finding the lobes and the anatomy if need be."""
        mask = self.lesion(number).outline.mask
        self._attempt_all(span(progress, 0.0, 0.6), LOBES)
        if known := known_surroundings(self.state, self.lesion(number)):
            return known
        self.state = CHEST.ensured(self.snapshot, span(progress, 0.6))
        return surroundings_of(mask, self.image, CHEST.result(self.state))

    @property
    def lymph_nodes(self) -> tuple[LymphNode, ...]:
        return self.state.lymph_nodes

    def add_lymph_node(self, point_lps: Sequence[float], *, progress: Progress | None = None) -> NodeResult:
        """Outline the hilar or mediastinal node at a point. From a short axis of 10 mm it counts for N.

        A point in a node that the study already has gives that node, and adds no second one.
        """
        if known := self.state.node_at(point := as_point(point_lps)):
            return known.result
        if lesion := next((each for each in self.state.accepted if each.holds(point)), None):
            raise InputError(f"This point lies in {lesion.name}. If that is a lymph node, delete the lesion first.")
        self.state = CHEST.ensured(self.snapshot, progress)
        taken = [*(each.outline.mask for each in self.state.accepted), *(each.result.mask for each in self.lymph_nodes)]
        number = max((each.number for each in self.lymph_nodes), default=0) + 1
        node = LymphNode(number, outline_node(self.image, point, CHEST.result(self.state), taken))
        self.state = replace(self.state, lymph_nodes=(*self.lymph_nodes, node))
        return node.result

    def enter_lymph_node(self, number: int, **entries: Any) -> LymphNode:
        """Set a node's ``station``, or whether it is ``involved`` or a ``recist_target``. None takes those two back."""
        node = old = self.state.lymph_node(number)
        for name, value in entries.items():
            if name == "station":
                node = replace(node, result=replace(node.result, station=as_station(value)))
            elif name not in ("involved", "recist_target"):
                raise InputError(f"A node has no entry '{name}'. Choose from station, involved and recist_target.")
            else:
                if value is not None:
                    Question(name, "").check(value)
                node = replace(node, **{name: value})
        self.state = replace(self.state, lymph_nodes=tuple(node if each is old else each for each in self.lymph_nodes))
        return node

    def remove_lymph_node(self, number: int) -> None:
        gone = self.state.lymph_node(number)
        self.state = replace(self.state, lymph_nodes=tuple(each for each in self.lymph_nodes if each is not gone))

    def _answer_node(self, proposal: Proposal, answer: bool | None, progress: Progress | None) -> None:
        """A denied node is kept as not involved, since the user may have corrected it. None removes it."""
        point = proposal.point_lps
        if answer:
            result = self.add_lymph_node(point, progress=progress)
            node = next(each for each in self.lymph_nodes if each.result is result)
            if not node.is_involved and "earlier" not in proposal.key:
                self.enter_lymph_node(node.number, involved=True)
        elif (known := self.state.node_at(point)) and answer is None:
            self.remove_lymph_node(known.number)
        elif known:
            self.enter_lymph_node(known.number, involved=False)
        others = tuple(each for each in self.state.dismissed_nodes if not is_same_node(each, point))
        self.state = replace(self.state, dismissed_nodes=(*others, point) if answer is False else others)
