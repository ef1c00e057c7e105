"""One lazy image source, and the containers that it is read from.

Start at `opening`, which turns a file or an array into the `ImageSource` and `Stack` of `source`.
`listing` finds the images in folders, and `containers` has a reader for each kind of file.
"""
