"""Plumbing that knows nothing of images: compilation, tasks, progress and storage."""
