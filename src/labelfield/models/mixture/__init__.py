"""The mixture of conditional random fields over superpixels (He, Zemel and Ray, 2006), and its extensions."""
