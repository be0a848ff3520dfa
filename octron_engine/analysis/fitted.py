"""What an analysis decides over all the videos before it measures each."""

from typing import NamedTuple

from octron_engine.settings import Settings
from storage.videos import Video


class Fitted(NamedTuple):
    """The videos to measure, the settings to measure them with, and what was found, in a sentence."""

    videos: list[Video]
    settings: Settings
    finding: str
