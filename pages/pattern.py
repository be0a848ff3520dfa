"""Skin-pattern clusters, their classes, and where and when each is shown."""

from typing import get_args

import streamlit as st

from octron_engine.analysis.derivations import PATTERN, analysed_videos
from octron_engine.analysis.pattern.pattern import gallery, name_clusters
from octron_engine.analysis.settings import Method
from pages.widgets import analysis, figures
from storage.patterns import current_pattern_model

about = "Learns a code for the animals' skin and clusters it. You then group the clusters into named classes."
project, video, _ = analysis.open_page("Skin pattern", "pattern", about)
model = current_pattern_model(project)
assert model
classes = model.classes()
left, right = st.columns([3, 2], gap="large")
with left, st.form(f"classes-{model.folder.name}", border=False):
    st.markdown("**Clusters.** Give those that show one pattern the same name.")
    names, strips = {}, gallery(project)
    with st.container(height=560 if len(strips) > 6 else "content", border=False, gap="xsmall"):
        for cluster, strip in strips.items():
            picture, name = st.columns([2, 1], vertical_alignment="center")
            picture.image(strip, width="stretch")
            names[cluster] = name.text_input(f"Cluster {cluster}", classes.get(cluster, ""), placeholder="Class")
        if not strips:
            st.info("No clusters were found. Try a smaller minimum cluster size under Settings.")
    if st.form_submit_button("Save the classes", type="primary"):
        name_clusters(project, names)
        st.rerun()
if strips and left.toggle("Show these examples as a figure, to save or pin"):
    figures.show(project, "pattern_examples", into=left)
with right:
    figures.show(project, "pattern_clusters")
    figures.show(project, "pattern_loss")
figures.show(project, "ethogram", video=video.name)
if classes:
    with st.container(horizontal=True):
        pooled = analysis.choose_videos(analysed_videos(project, PATTERN), video)
        hint = "The paper's is biased towards 0 beside unvisited bins."
        method = st.radio("Smoothing", get_args(Method), horizontal=True, help=hint)
    halves = st.columns(2, gap="large")
    for n, skin in enumerate(sorted(set(classes.values()))):
        figures.show(project, "tuning", f"Tuning of {skin}", halves[n % 2], videos=pooled, skin=skin, method=method)
