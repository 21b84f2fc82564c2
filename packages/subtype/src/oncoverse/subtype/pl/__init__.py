from importlib import import_module

__all__ = []


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(import_module(f"._{name}", __name__), name)
