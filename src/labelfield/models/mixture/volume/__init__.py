"""The mixture in depth: key slices, the edges between them, and a decoder that reads neighbouring slices."""
