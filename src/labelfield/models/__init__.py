"""The two structured models: the mixture of CRFs and the quadtree."""
