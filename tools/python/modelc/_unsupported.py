"""Stands for a name of another package that modelc cannot honour. It can be imported, and says why when it is used."""

from typing import Any, NoReturn

from .errors import UnsupportedError


class _Unsupported(type):
    _message: str

    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        raise UnsupportedError(cls._message)

    def __getattr__(cls, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else UnsupportedError(cls._message)


def unsupported(feature: str, remedy: str = "") -> Any:
    """It does for a function, a method, a class or an enumeration, and in an annotation."""
    message = f"modelc does not support {feature}"
    return _Unsupported("Unsupported", (), {"_message": f"{message}; {remedy}" if remedy else message})
