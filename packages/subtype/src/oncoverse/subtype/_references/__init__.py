"""The kinds of reference, which know nothing of AnnData."""
