"""Stage 1: from pixels to a graph of superpixels with descriptors, and to dense maps."""
