"""Running any model over tiles, files and a cluster."""
