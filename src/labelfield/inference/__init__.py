"""Inference in graphical models: arrays in, arrays out."""
