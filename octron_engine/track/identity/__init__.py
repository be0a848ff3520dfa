"""The identity solver: appearance learnt from the recording, weighed against motion."""
