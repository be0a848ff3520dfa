import pytest

from octron_engine.analysis.settings import MovementSettings
from octron_engine.models.protocol import Detection
from octron_engine.settings import LinkSettings
from octron_engine.tables import sql
from octron_engine.track.link import link_video
from storage.analysis_settings import choose_settings
from storage.labels import Label
from tests.helpers import block, store_detections


def rows(project, query):

    return [tuple(row.values()) for row in sql.query(project, query).to_pylist()]


def track_blocks(project, video, places, stride=1, tracker="motion"):
    """Track 10 px squares whose corners `places(frame)` gives."""
    found = store_detections(
        project, video, [Label(name="fish")], lambda n: [Detection("fish", block(*at), 0.9) for at in places(n)], stride
    )
    link_video(found, LinkSettings(animals=len(places(0)) or None, tracker=tracker))


@pytest.fixture
def walkers(project, video):
    """fish_1 goes right at 3 px a frame, unseen in frames 20 to 29; fish_2 sits still at (4.5, 204.5).

    The gap is too long for this project to bridge.
    """
    choose_settings(project, "movement", MovementSettings(longest_gap_s=0.2))
    track_blocks(project, video, lambda n: [(3 * n, 100)] * (not 20 <= n < 30) + [(0, 200)])
    return project
