"""A study computes each thing once, from its current lungs, and keeps what the user decided."""

import pickle

import numpy as np
import pytest
import SimpleITK as sitk

import lungseg
from lungseg.ct.phantom import MASS_CENTRE
from lungseg.export.study import study_findings
from lungseg.study.state import Prompt

NODULE = (82, 48, -30)


def voxels(image):
    return sitk.GetArrayFromImage(image)


@pytest.fixture
def study(coarse_phantom, phantom_lungs):
    study = lungseg.Study(coarse_phantom.image)
    study.lungs = phantom_lungs
    return study


@pytest.fixture
def segmentations(monkeypatch, phantom_lungs):
    """Counts how often the lungs are segmented."""
    calls = []
    monkeypatch.setattr("lungseg.study.parts.lungs.segment_lungs", lambda *_, **__: calls.append(1) or phantom_lungs)
    return calls


def test_the_lungs_are_segmented_only_when_needed_and_only_once(coarse_phantom, segmentations):
    study = lungseg.Study(coarse_phantom.image)
    study.add_lesion(Prompt(NODULE))
    assert not segmentations
    assert study.add_nodule(MASS_CENTRE).measurements.is_mass
    study.find_candidates()
    assert [each.name for each in study.lesions] == ["Nodule 1", "Mass 2"]
    assert {"Right lung", "Mass 2"} <= {segment.name for segment in study_findings(study).segments}
    assert len(segmentations) == 1


def test_the_search_looks_only_in_the_lungs_that_the_user_gave(coarse_phantom, segmentations):
    study = lungseg.Study(coarse_phantom.image)
    study.lungs = sitk.Mask(coarse_phantom.lungs, coarse_phantom.lungs == 2)
    found = study.find_candidates()
    assert found and all(each.candidate.point_lps[0] > 0 for each in found.values())
    assert not segmentations


def test_a_mass_needs_no_lungs_and_those_that_omit_it_do_not_lose_it(coarse_phantom, segmentations):
    true_ml = voxels(coarse_phantom.mass).sum() * np.prod(coarse_phantom.image.GetSpacing()) / 1000
    for lungs in (None, sitk.Mask(coarse_phantom.lungs, coarse_phantom.mass == 0)):
        mass = lungseg.segment_nodule(coarse_phantom.image, MASS_CENTRE, lungs=lungs)
        assert mass.measurements.volume_mm3 / 1000 == pytest.approx(true_ml, rel=0.2)
    assert not segmentations


def test_a_second_click_adds_nothing_and_numbers_are_never_used_twice(study):
    assert study.add_nodule(NODULE) is study.add_nodule(NODULE)
    study.remove_lesion(1)
    study.add_nodule(NODULE)
    assert [each.name for each in study.lesions] == ["Nodule 2"]


def test_a_failed_step_changes_nothing(study):
    study.add_nodule(NODULE)
    before = study.state
    for step in (lambda: study.add_nodule((0, 0, 9999)), lambda: study.enter_facts(1, lobe="upper")):
        with pytest.raises(lungseg.InputError):
            step()
    assert study.state is before


def test_entries_reach_the_verdicts_and_outlast_a_new_outline(study):
    first = study.add_nodule(NODULE)
    study.add_nodule(MASS_CENTRE)
    study.enter_facts(2, role="primary")
    study.enter_facts(1, role="same-cancer", same_cancer_as=2, texture="ground-glass")
    looser = study.redo_lesion(1, looseness=1).result.measurements
    assert looser.volume_mm3 > first.measurements.volume_mm3 and looser.nodule_type == "ground-glass"
    assert any("M1a" in f"{each.value} {each.reason}" for each in study.assessment.verdicts)


def test_decisions_on_candidates_outlast_another_search(study):
    study.outline_candidates()
    assert len(study.lesions) >= 3 and not any(each.is_reviewed for each in study.lesions)
    accepted = study.accept_candidate(1)
    study.reject_candidate(2)
    count = len(study.lesions)
    found = study.find_candidates()
    study.outline_candidates()
    assert (found[1].lesion_number, found[2].is_rejected, len(study.lesions)) == (accepted.number, True, count)
    assert any("not reviewed" in each and accepted.name not in each for each in study_findings(study).warnings)


def test_results_and_studies_pickle_and_stay_correctable(study):
    study.add_nodule(NODULE, "dsem")
    copy = pickle.loads(pickle.dumps(study))
    assert copy.nodules[0].histogram.ks == study.nodules[0].histogram.ks
    here, there = (each.correct_lungs(not_lung_points=[MASS_CENTRE]) for each in (study, copy))
    assert np.array_equal(voxels(here.labels), voxels(there.labels))


@pytest.mark.afresh
def test_lungs_do_not_change_with_the_callers_image(coarse_phantom, phantom_lungs):
    image = coarse_phantom.image + 0
    lungs = lungseg.segment_lungs(image)
    image *= 0
    image.SetOrigin((500, 500, 500))
    assert lungs.labels.GetOrigin() == coarse_phantom.image.GetOrigin()
    mine, reference = (each.corrected(not_lung_points=[MASS_CENTRE]) for each in (lungs, phantom_lungs))
    assert mine.volumes_ml == reference.volumes_ml


@pytest.mark.afresh
def test_lungs_that_a_mass_needs_are_kept(coarse_phantom, segmentations, monkeypatch):
    monkeypatch.setattr("lungseg.nodules.tissue_map.segment_lungs", None)
    study = lungseg.Study(coarse_phantom.image)
    study.add_lesion(Prompt(MASS_CENTRE))
    assert study.state.lungs is not None
    study.complete(search=False)
    assert len(segmentations) == 1


@pytest.mark.parametrize("is_given", [False, True])
def test_a_screening_whose_lungs_are_cut_off_is_incomplete(coarse_phantom, is_given):
    half = coarse_phantom.image.GetDepth() // 2
    study = lungseg.Study(coarse_phantom.image[:, :, :half])
    study.lungs = coarse_phantom.lungs[:, :, :half] if is_given else study.lungs
    study.enter_patient(setting="first-screening", reviewed=True)
    assert study_findings(study).summary["lung_rads"] == "0"
    study.enter_patient(whole_lungs=True)
    assert study_findings(study).summary["lung_rads"] == "1"
