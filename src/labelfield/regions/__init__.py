"""The parts of an image that get labels, and how they relate."""
