"""The package's exceptions. Each also has the built-in base that LiteRT raises for the same fault."""


class Error(Exception):
    """The base of them all."""


class ArgumentError(Error, ValueError):
    """A flag is wrong, or a port's name, type or shape."""


class InvalidModelError(Error, ValueError):
    """The file is missing, is no model, or breaks its format's rules."""


class UnsupportedError(Error, RuntimeError):
    """The model or the call is valid, but needs something that modelc lacks."""


class MachineError(Error, RuntimeError):
    """The machine lacks room, permission, or the processor or driver that a library needs."""


class CompilerError(Error, RuntimeError):
    """The compiler has a bug."""


class LoadError(Error, ValueError):
    """The file is missing, is no library of modelc's, or has a newer interface than this package knows."""


class DataError(Error, RuntimeError):
    """An input's values are at fault, such as an index out of range. The model stays usable."""


class ClosedError(Error, ValueError):
    """The model was used after `close`."""
