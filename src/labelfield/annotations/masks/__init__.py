"""From the values in mask images to classes and objects."""
