"""One reader for each annotation tool's format."""
