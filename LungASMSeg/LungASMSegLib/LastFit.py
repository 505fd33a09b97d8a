"""The last fit of a shape model, which is kept to make corrections quick."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import slicer

from lungseg.mrml.images import state_of
from lungseg.mrml.records import Record, Volume
from lungseg.mrml.scene import require_present, while_present
from lungseg.mrml.study import scene_study
from lungseg.progress import Progress

Result = TypeVar("Result")


class LastFit(Generic[Result]):
    def __init__(self, segment: Callable[..., Result], settingsClass: type) -> None:
        self.segment, self._settingsClass = segment, settingsClass
        self._last: tuple[tuple[Any, ...], Result] | None = None

    def get(self, volume: Volume, record: Record, progress: Progress | None) -> Result:
        """Fits anew if the volume, the model or the settings differ from the last ones."""
        key = volume.GetID(), state_of(volume), record.modelPath, record.settings
        if self._last is None or self._last[0] != key:
            image, settings = scene_study(volume).image(), self._settingsClass(**record.settings)
            result = self.segment(image, record.modelPath, settings=settings, progress=while_present(progress, volume))
            require_present(volume)
            self._last = key, result
        return self._last[1]

    def forgetIfDeleted(self) -> None:
        """Free the fit of a volume that has left the scene."""
        if self._last is not None and slicer.mrmlScene.GetNodeByID(self._last[0][0]) is None:
            self.forget()

    def forget(self) -> None:
        self._last = None
