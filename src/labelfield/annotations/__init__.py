"""Labelled data: the readers of each tool's format, and the data set that they make."""
