"""The experiments of the two papers, and masks learned from boxes."""
