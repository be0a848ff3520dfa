"""Skin-pattern clusters, their classes, and where and when each is shown."""

from typing import Any, get_args

import streamlit as st

from octron_engine.analysis.derivations import PATTERN, analysed_videos
from octron_engine.analysis.pattern.pattern import gallery, name_clusters
from octron_engine.analysis.settings import Method
from pages.widgets import analysis, figures, layout
from pages.widgets.choices import kept
from storage.patterns import current_pattern_model


def name_cluster(cluster: int, key: str) -> None:
    with layout.explained():
        name_clusters(project, {cluster: st.session_state[key]})


about = "Learns a code for the animals' skin and clusters it. You then group the clusters into named classes."
project, video, _ = analysis.open_page("Skin pattern", "pattern", about)
model = current_pattern_model(project)
assert model
classes = model.classes()
left, right = st.columns([3, 2], gap="large")
with left:
    st.markdown("**Clusters.** Give those that show one pattern the same name. Each is saved as you enter it.")
    strips = gallery(project)
    with st.container(height=560 if len(strips) > 6 else "content", border=False, gap="xsmall"):
        for cluster, strip in strips.items():
            picture, name = st.columns([2, 1], vertical_alignment="center")
            picture.image(strip, width="stretch")
            key = f"class-{model.folder.name}-{cluster}-{classes.get(cluster, '')}"  # So it follows what is stored.
            saves: dict[str, Any] = {"key": key, "on_change": name_cluster, "args": (cluster, key)}
            name.text_input(f"Cluster {cluster}", classes.get(cluster, ""), placeholder="Class", **saves)
        if not strips:
            st.info("No clusters were found. Try a smaller minimum cluster size under Settings.")
if strips and left.toggle("Show these examples as a figure, to save or pin", **kept("pattern examples")):
    figures.show(project, "pattern_examples", into=left)
with right:
    figures.show(project, "pattern_clusters")
    figures.show(project, "pattern_loss")
figures.show(project, "ethogram", video=video.name)
if classes:
    with st.container(horizontal=True):
        pooled = analysis.choose_videos(analysed_videos(project, PATTERN), video)
        hint = "The paper's is biased towards 0 beside unvisited bins."
        method = st.radio("Smoothing", get_args(Method), horizontal=True, help=hint, **kept("map smoothing"))
    halves = st.columns(2, gap="large")
    for n, skin in enumerate(sorted(set(classes.values()))):
        figures.show(project, "tuning", f"Tuning of {skin}", halves[n % 2], videos=pooled, skin=skin, method=method)
