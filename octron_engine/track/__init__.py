"""Linking stored detections into individuals."""
