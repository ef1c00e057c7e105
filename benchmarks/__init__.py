"""Measurements of labelfield beside its peers. README.md says how to run them."""
