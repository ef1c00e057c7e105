"""Stage 2: class scores for each superpixel, and the gate's weight for each context."""
