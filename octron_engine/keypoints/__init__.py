"""Keypoints once they exist: storing and reading them, checking them and filling their gaps."""
