"""Videos and GIFs that show results."""
