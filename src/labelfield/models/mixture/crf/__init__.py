"""Stage 3: marginals that agree along the graph's edges."""
