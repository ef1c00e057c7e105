from .loopy import loopy_marginals as loopy_marginals
from .tree import max_sum as max_sum
