"""Proofreading: the queue of doubtful moments, edits, and carrying them over to a new result."""

from typing import Literal

EditAction = Literal["swap", "split", "merge", "rename", "delete", "interpolate", "confirm", "undo"]
