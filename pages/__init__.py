"""The dashboard, one thin file a page."""
