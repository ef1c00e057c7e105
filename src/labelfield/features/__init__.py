"""What each pixel or patch looks like."""
