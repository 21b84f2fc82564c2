"""What every oncoverse package shares: expression input, gene names, signature scores and files."""

from importlib.metadata import version

from . import datasets, errors, get, io, tl

__version__ = version("oncoverse-core")
__all__ = ["datasets", "errors", "get", "io", "tl"]
