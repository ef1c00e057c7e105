"""What the benchmarks share: the sets, simulated labels, scores, and running methods side by side."""
