"""Proofreading: the queue of doubtful moments, edits, and carrying them over to a new result."""
