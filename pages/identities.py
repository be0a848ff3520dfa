"""Who is who: metadata, matches between videos, the pairing of parts, and how trackers compare."""

from functools import partial

import pandas as pd
import streamlit as st

from octron_engine.jobs.answers import Matches, TrackerScores
from octron_engine.track.individuals import accept_matches, import_individuals, record_individuals
from pages.widgets import figures, jobs, layout, removing, session
from pages.widgets.browse import import_table
from pages.widgets.choices import kept
from pages.widgets.metadata import edit_metadata
from pages.widgets.text import plain
from storage import results
from storage.individuals import read_individuals


def metadata() -> None:
    st.caption("Animals with a lasting name: annotated, renamed on the Review page, or matched between videos.")
    stored = dict(sorted(read_individuals(project).items()))
    edit_metadata("individual", stored, partial(record_individuals, project), "Save")
    import_table("A CSV with an individual column", partial(import_individuals, project))
    removing.form(project, "names", list(stored))


def matching() -> None:
    if len(videos) < 2:
        st.info("Track a second video. This page then suggests which of its animals are which of the first.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        video = session.choose_video(videos, label="Name the animals of")
        others = {other.name: other for other in videos if other != video}
        reference = others[st.selectbox("After those of", others, **kept("reference video"))]
        wanted = st.button("Suggest matches", type="primary")
    pair = {"video": video.name, "reference": reference.name}
    if wanted:
        jobs.start(project, "match", f"Matching {video.name} with {reference.name}", **pair)
    jobs.cards(project, ["match"], quiet=True)
    found = jobs.answer(project, "match", Matches, **pair)
    if not found or found.versions != [results.tracks_version(project, each) for each in (video, reference)]:
        return
    st.caption("Each suggestion shows the reference animal above its match. Tick those that you agree with.")
    accepted, columns = {}, st.columns(3)
    for number, match in enumerate(found.matches):
        with columns[number % 3].container(border=True):
            st.image(match.pictures)
            sureness = "clear" if match.clear else "unsure"
            if st.checkbox(plain(f"{match.individual} is {match.reference} ({sureness}, margin {match.margin:.2f})")):
                accepted[match.individual] = match.reference
    if st.button(f"Confirm {len(accepted)} matches", disabled=not accepted):
        accept_matches(project, video, reference, accepted)
        st.success("Renamed. The Review page can undo it.")


def parts() -> None:
    video = session.choose_video(videos)
    segmentation = results.current_segmentation(project, video)
    pair = [label.name for label in segmentation.run.labels if label.role == "part"] if segmentation else []
    if len(pair) > 2:
        pair = st.multiselect("Two parts", pair, pair[:2], max_selections=2, **kept("two parts", video.id))
    if len(pair) < 2:
        st.info("This is for animals annotated in two or more parts, such as head and mantle.")
        return
    (first, second), (*columns, last) = pair, st.columns(3)
    for column, axis in zip(columns, "xy", strict=True):
        title = f"Correlation in {axis}"
        figures.show(project, "part_heatmap", title, column, video=video.name, first=first, second=second, axis=axis)
    figures.show(project, "part_pairs", first=first, second=second, into=last)


def trackers() -> None:
    left, right = st.columns(2, gap="large")
    label = "Reference (frame, individual, x, y); without one, the proofread tracks"
    upload = right.file_uploader(label, ["csv", "tsv", "txt"])
    with left:
        video = session.choose_video(videos)
        with st.expander("Advanced"):
            bodypart = st.text_input("Body part, if the reference has several").strip() or None
            radius = st.number_input("Matching radius (px)", 0.1, value=None, placeholder="Half a body length")
        wanted = st.button("Compare all trackers", type="primary")
    if wanted:
        title = f"Comparing trackers on {video.name}"
        jobs.start(project, "trackers", title, video=video.name, path=upload, bodypart=bodypart, radius=radius)
    busy = jobs.cards(project, ["trackers"], quiet=True, video=video.name)
    scores = jobs.answer(project, "trackers", TrackerScores, video=video.name)
    if scores and not busy and scores.version == results.tracks_version(project, video):
        st.dataframe(pd.DataFrame(scores.rows).round(3), hide_index=True)
        if scores.own_reference:
            st.caption("The reference is the current result, so this favours its tracker unless it has been proofread.")


VIEWS = {"Individuals": metadata, "Match videos": matching, "Parts": parts, "Compare trackers": trackers}
header, project = layout.begin("Identities")
with header:
    view = layout.switch("View", VIEWS, "view of identities")
videos = session.need_tracks(project)
VIEWS[view]()
