"""The compact family: a small full-resolution instance segmenter that trains in about a minute on a CPU."""
