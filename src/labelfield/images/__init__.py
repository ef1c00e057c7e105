"""One lazy image source, and the containers that it is read from."""
