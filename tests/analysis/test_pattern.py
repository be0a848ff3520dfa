from dataclasses import replace

import numpy as np
import pandas as pd

from octron_engine.analysis.derivations import PATTERN
from octron_engine.analysis.pattern.pattern import gallery, name_clusters
from octron_engine.analysis.registry import analyse
from octron_engine.analysis.settings import PatternSettings
from octron_engine.plots.registry import draw
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage import derived
from storage.patterns import current_pattern_model
from tests.analysis.test_posture import tapered, track_masks
from tests.helpers import annotate_truth, simulated


def filmed(project, scene, name):
    recording = Recording(scene)
    segmentation, _ = simulated(project, recording, name)
    annotate_truth(project, segmentation.video, recording, [0])
    link_video(segmentation, LinkSettings(animals=scene.count, tracker="motion"))
    return segmentation.video, recording


def with_truth(project, video, recording):
    rows = derived.read(project, video, PATTERN, "patterns").to_pandas()
    banded = recording.moves.banded[rows.frame, rows.individual.map(recording.names.index)]
    return rows.assign(truth=np.where(banded, "banded", "mottled"))


def test_two_planted_patterns_are_found_tuned_to_their_sectors_and_recognised_in_a_new_video(project):
    scene = Scene(seed=7)
    video, recording = filmed(project, scene, "first.mp4")
    analyse(project, "pattern")
    rows, model = with_truth(project, video, recording), current_pattern_model(project)
    # As a person would from the gallery: each cluster gets the name of what it mostly shows.
    name_clusters(project, pd.crosstab(rows.cluster, rows.truth).drop(-1, errors="ignore").idxmax(axis=1).to_dict())
    rows = with_truth(project, video, recording)
    assert (rows["class"] == rows.truth).mean() >= 0.95
    assert len(gallery(project)) == model.fit().clusters
    assert model.fit().validation_loss[-1] < model.fit().validation_loss[0] / 2

    tuning = draw(project, "tuning", videos=[video.name], skin="banded").data
    coarse = scene.over_coarse_floor(tuning.x_px - 239.5, tuning.y_px - 239.5)
    assert tuning.share[coarse].mean() > 0.85 and tuning.share[~coarse].mean() < 0.1
    bouts = draw(project, "ethogram", video=video.name).data.query("skin == 'banded'")
    assert abs((bouts.stop_s - bouts.start_s).sum() - recording.moves.banded.sum() / 30) < 1

    later = filmed(project, replace(scene, day=1, frames=150), "second.mp4")
    analyse(project, "pattern", [later[0]])
    rows = with_truth(project, *later)
    assert current_pattern_model(project) == model
    assert (rows["class"] == rows.truth).mean() >= 0.9


def test_a_setting_put_back_to_its_default_trains_again_and_no_setting_does_not(project, video):
    track_masks(project, video, lambda n: tapered(np.linspace((90 + 2 * n, 100), (20 + 2 * n, 100), 80)))
    for size in (5, 20):
        analyse(project, "pattern", settings=PatternSettings(epochs=1, min_cluster_size=size))
    analyse(project, "pattern")
    settings = derived.settings_of(project, PATTERN)
    assert (settings.epochs, settings.min_cluster_size) == (1, 20)
