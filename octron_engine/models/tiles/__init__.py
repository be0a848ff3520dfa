"""Overlapping tiles, for animals that would vanish if the whole frame were shrunk to a network's input."""
