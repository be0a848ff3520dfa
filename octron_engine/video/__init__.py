"""Probing, indexing and exact reading of video files."""
