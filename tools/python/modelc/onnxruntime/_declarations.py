"""What an ONNX file declares. The fields are those of `modelc inspect --declarations`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ModelMetadata:
    """The defaults are what ONNX Runtime gives for fields that a file leaves out."""

    producer_name: str = ""
    domain: str = ""
    version: int = 2**63 - 1
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ValueInfo:
    """An input or output of the graph."""

    name: str
    element_type: int
    shape: list[int | str | None] | None
    """`None` if even the rank is left open."""
    denotations: list[str]
