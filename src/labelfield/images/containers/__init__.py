"""A reader for each kind of image file. Each is imported only when such a file is opened."""
