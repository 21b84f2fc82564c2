"""Read results back."""

from ._rolled_up import rolled_up

__all__ = ["rolled_up"]
