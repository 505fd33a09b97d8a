"""What a report says of lesions and of the lungs' density."""

import re
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import lungseg
from lungseg.ct.density.words import emphysema_sentences
from lungseg.export.narrative import narrate
from lungseg.export.report_text import report_text
from lungseg.export.save import save
from lungseg.export.study import study_findings
from lungseg.imaging.grid import Grid

INCIDENTAL = {"age_years": 60, "known_cancer": False, "immunosuppressed": False, "high_risk": True}


def painted(*lesions):
    """Return a study of lesions in plain lung. Each is its layers from the outside in, as (diameters, HU)."""
    grid = Grid((60, 70, 60 * len(lesions)), np.zeros(3), np.array([1.0, 0.8, 0.8]), np.eye(3)[::-1])
    hu, masks = np.random.default_rng(0).normal(-850, 12, grid.shape), []
    hu[:, :4] = 40
    for index, layers in enumerate(lesions):
        offsets_mm = (np.indices(grid.shape).T - (30, 36, 30 + 60 * index)) * grid.spacing_mm
        shapes = [(np.linalg.norm(2 * offsets_mm / size_mm, axis=-1) <= 1).T for size_mm, _ in layers]
        for shape, (_, value) in zip(shapes, layers, strict=True):
            hu[shape] = value
        masks.append(grid.to_image(shapes[0]))
    study = lungseg.Study(grid.to_image(hu.astype(np.int16)))
    for mask in masks:
        study.add_outline(mask)
    return study


@pytest.mark.parametrize(
    "patient", [{"setting": "first-screening"}, {"setting": "staging"}, {"setting": "incidental", **INCIDENTAL}]
)
@pytest.mark.parametrize(
    "layers",
    [[((19, 9, 11), 30)], [((24, 16, 18), -600), ((16, 6, 8), 30)], [((36, 20, 24), -600), ((17, 6, 8), 30)]],
    ids=["solid", "part-solid", "part-solid mass"],
)
def test_every_size_that_a_category_rests_on_stands_in_its_row_and_the_impression(layers, patient):
    study = painted(layers)
    study.enter_patient(**patient)
    findings = study_findings(study)
    narrative = narrate(findings)
    (lesion,) = narrative.lesions
    reasons = " ".join(each.reason.split("Borderline")[0] for each in findings.assessment.of(lesion.name) if each.value)
    sizes = re.findall(r"(?:diameter|solid part) ([\d.]+) mm", reasons)
    assert sizes
    for text in (lesion.size, " ".join(narrative.impression)):
        printed = np.array(re.findall(r"\d+\.\d", text), float)
        needed = sizes if text is lesion.size else sizes[-1:]
        assert all(np.abs(printed - float(each)).min() <= (0 if "." in each else 0.55) for each in needed), reasons


def test_a_cavity_is_named_with_its_wall():
    narrative = narrate(study_findings(painted([(26, 30), (16, -950)])))
    for text in (narrative.lesions[0].type, narrative.impression[0]):
        assert float(re.search(r"cavit.*a wall up to ([\d.]+) mm", text)[1]) == pytest.approx(5, abs=1)


def test_a_benign_pattern_is_unconfirmed_until_it_is_entered():
    study = painted([(12, 700)])
    study.enter_patient(setting="first-screening")
    assert re.search(
        r"unconfirmed: completely calcified.*category 4A", report_text(narrate(study_findings(study))), re.S
    )
    study.enter_facts(1, pattern="benign")
    text = report_text(narrate(study_findings(study)))
    assert "category 1" in text and "confirmed" not in text


def test_small_nodules_share_one_line_unless_they_changed_or_were_remarked_on(tmp_path):
    study = painted([(9, 30)], *[[(4.4, 30)]] * 4)
    narrative = narrate(findings := study_findings(study))
    assert (len(narrative.rows), len(narrative.folded)) == (1, 4)
    assert "4 further nodules with a mean diameter under 6 mm: all solid" in report_text(narrative)
    save(findings, tmp_path / "a.html")
    printed, on_screen = (tmp_path / "a.html").read_text(encoding="utf-8").split("<details>", 1)
    assert "Nodule 5" not in printed and "Nodule 5, axial" in on_screen
    study.enter_facts(2, change="new")
    study.enter_facts(3, spiculated=True)
    assert {each.name for each in narrate(study_findings(study)).folded} == {"Nodule 4", "Nodule 5"}


def test_many_lesions_are_given_in_sum_and_an_unsure_candidate_never_leads():
    study = painted([(9, 30)])
    copies = [replace(study.lesion(1), number=n, serial=n, is_reviewed=False, score=0.6) for n in range(1, 31)]
    study.state = replace(study.state, lesions=tuple(copies), last_number=30)
    narrative = narrate(study_findings(study))
    assert len(narrative.rows) == 20 and re.match(r"10 further lesions of \S+ to \S+ mm", narrative.other_findings[0])
    assert narrative.impression[1].startswith("No lesion is sure enough to be named.")
    study.accept_lesion(30)
    assert narrate(study_findings(study)).impression[1].startswith("Nodule 30: ")


@pytest.mark.parametrize(("score", "start"), [(0.6, "If a candidate proves to be a mass"), (0.95, "A mass needs")])
def test_the_advice_speaks_of_a_mass_only_if_the_candidate_is_sure(score, start):
    study = painted([(36, 30)])
    study.state = study.state.with_lesion(replace(study.lesion(1), is_reviewed=False, score=score))
    assert narrate(study_findings(study)).impression[-1].startswith(start)


def test_emphysema_is_named_with_its_worst_lobe_unless_the_reader_sees_none(study):
    assert not re.search("(?i)emphysema", " ".join(narrate(study_findings(study)).impression))
    hu = sitk.GetArrayFromImage(study.image)
    hu[(sitk.GetArrayFromImage(study.lobes.labels) == 1) & (hu < -800)] -= 110
    ill = lungseg.Study(Grid.of(study.image).to_image(hu))
    ill.lungs = study.lungs
    ill.complete(search=False)
    assert re.search("suggests emphysema: .* right upper lobe", narrate(study_findings(ill)).impression[-1])
    ill.enter_patient(emphysema=False)
    assert not re.search("(?i)emphysema", " ".join(narrate(study_findings(ill)).impression))


def test_noise_is_not_called_emphysema(study):
    hu = sitk.GetArrayFromImage(study.image)
    noisy = Grid.of(study.image).to_image(hu + np.random.default_rng(0).normal(0, 70, hu.shape).astype(np.int16))
    density = lungseg.measure_density(noisy, study.lungs)
    assert density["both_lungs"].laa950_percent > 5 and not list(emphysema_sentences(density, None))
