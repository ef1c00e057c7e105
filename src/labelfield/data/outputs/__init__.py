"""Results as the files that users need."""
