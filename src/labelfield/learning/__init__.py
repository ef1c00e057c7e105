"""Learners on plain arrays. Nothing here knows of images."""
