"""Results for other people: reports and bundles."""
