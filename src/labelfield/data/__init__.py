"""Images and labels: reading them from users' files, and writing results."""
