"""Placeholders for the names of ONNX Runtime and LiteRT that modelc lacks. They import, and raise when used."""

from typing import Any, NoReturn

from .errors import UnsupportedError


class _Unsupported(type):
    _message: str

    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        raise UnsupportedError(cls._message)

    def __getattr__(cls, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else UnsupportedError(cls._message)


def unsupported(feature: str, remedy: str = "") -> Any:
    """The result can replace a function, a method, a class or an enumeration, and is valid in an annotation."""
    message = f"modelc does not support {feature}"
    return _Unsupported("Unsupported", (), {"_message": f"{message}; {remedy}" if remedy else message})
