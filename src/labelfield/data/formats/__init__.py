"""One reader for each way of storing labels, and the parts that they share."""
