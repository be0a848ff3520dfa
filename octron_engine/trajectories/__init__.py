"""The one loader of positions and poses, from which every analysis, 3D step and export starts."""
