"""The ways in which `tl.train` makes a model from labelled data. Nothing here writes to an AnnData."""
