"""Stage 4: from the marginals of superpixels to the labels of pixels."""
