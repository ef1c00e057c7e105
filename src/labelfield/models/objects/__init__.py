"""The stage that tells touching objects apart: a network gives flows, and pixels are grouped along them."""
