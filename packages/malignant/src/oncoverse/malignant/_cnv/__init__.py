"""Copy number from expression. Nothing here knows of AnnData."""
