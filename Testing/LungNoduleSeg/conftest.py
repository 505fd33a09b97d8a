import pytest
from host.fixtures import user  # noqa: F401
from host.reader import Reader

from lungseg.nodules.detection.result import Candidate, Detection, score_cutoff


@pytest.fixture
def reader(user, monkeypatch, request):  # noqa: F811
    reader = Reader(user)
    if "with_lobes" not in request.fixturenames:
        monkeypatch.setattr("LungNoduleSegLib.LobeFinder.LobeFinder.findSoon", lambda finder: None)
        monkeypatch.setattr("lungseg.Study.locate_lesions", lambda study, progress=None: None)
    later = type(reader.nodules).later
    monkeypatch.setattr(type(reader.nodules), "later", lambda section, action, delayMs=0: later(section, action, 0))
    return reader


@pytest.fixture
def bars_during(reader, monkeypatch):
    """``bars_during(owner, name)`` gives a list that tells, for each call of that function, whether a bar showed."""

    def watch(owner, name):
        seen, function = [], getattr(owner, name)

        def noted(*arguments):
            seen.append(any(each.status.progressRow.visible for each in reader.panel.sections))
            return function(*arguments)

        monkeypatch.setattr(owner, name, noted)
        return seen

    return watch


@pytest.fixture
def with_lobes():
    """Lobes take a second or two a test, so the panel finds them only in tests that ask for this."""


@pytest.fixture
def volume(reader, phantom):
    return reader.user.load_volume(phantom.image)


@pytest.fixture
def centres(phantom):
    """Of the solid 12 mm, solid 7 mm, part-solid and ground-glass nodules."""
    return [nodule.centre_lps for nodule in phantom.nodules]


@pytest.fixture
def nodule(reader, volume, centres):
    """The solid 12 mm nodule, added by a click."""
    return reader.click_at(centres[0])


@pytest.fixture
def searched(reader, volume, centres, monkeypatch):
    """A search with a known result: two nodules and a point in the air above the cut-off, and one nodule below."""
    points, usual = [centres[0], centres[1], (-165.0, -120.0, 0.0), centres[2]], score_cutoff()
    scores = [0.99, (1 + usual) / 2, usual * 1.01, (usual + score_cutoff(1)) / 2]
    found = Detection(tuple(Candidate(p, s, 8.0) for p, s in zip(points, scores, strict=True)), (), "known")
    monkeypatch.setattr("lungseg.study.parts.search.detect_nodules", lambda image, lungs, method, progress, **_: found)
    reader.press(reader.find.ui.findButton)
