"""The public objects, and the work on whole files that the fronts call."""
