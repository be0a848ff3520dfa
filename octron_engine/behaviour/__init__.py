"""What animals do together, and where they are in 3D."""
