"""Several views of one trial, made into 3D."""
