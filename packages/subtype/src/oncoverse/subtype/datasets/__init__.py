"""Tables that ship with the package."""

from ._tables import label_mapping, vocabulary

__all__ = ["label_mapping", "vocabulary"]
