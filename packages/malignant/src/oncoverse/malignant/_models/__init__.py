"""The kinds of model that `tl.classify` runs. Nothing here writes to an AnnData."""
