"""Everything that computes. Importing this package is cheap: torch and friends load when a step needs them."""

import os

if os.environ.get("OMP_NUM_THREADS", "").isdecimal():  # One setting then limits every library's threads.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", os.environ["OMP_NUM_THREADS"])

__version__ = "0.2.0"
