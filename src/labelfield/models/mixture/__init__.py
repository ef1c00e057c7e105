"""The mixture of CRFs: features, unary, CRF and decoder, each fitted in turn and applied in turn."""
