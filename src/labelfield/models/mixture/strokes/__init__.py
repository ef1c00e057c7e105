"""Learning from a few strokes. docs/strokes.md describes the method."""
