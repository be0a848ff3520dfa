"""Measurements and analyses."""
