"""Which files a data set has, which image each label belongs to, and in which split."""
