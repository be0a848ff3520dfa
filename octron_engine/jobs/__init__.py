"""Long steps run in processes of their own, with progress and cancelling."""
