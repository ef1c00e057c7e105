"""Labelled data: the readers of each tool's format, and the data set that they make.

`loading` lists a folder (`files`) and hands it to the reader of its format (`formats`). A reader pairs labels
with images (`files.pairing`), and leaves the rest to `masks` or `shapes`. The result is a `dataset.Dataset`.
"""
