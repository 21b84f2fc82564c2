"""Import a package's modules on first use, so that importing it does not wait for numba and pandas."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType


def lazy_modules(
    package: str, names: list[str]
) -> tuple[Callable[[str], ModuleType], Callable[[], list[str]]]:
    """Give the `__getattr__` and `__dir__` of a package."""

    def find(name: str) -> ModuleType:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return import_module(f"{package}.{name}")

    return find, lambda: [*names, "__version__"]
