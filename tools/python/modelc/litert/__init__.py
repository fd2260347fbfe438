"""LiteRT's interpreter on a compiled model: `from modelc.litert import Interpreter`."""

from __future__ import annotations

import copy
import enum
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .. import _library
from .._flags import Flags, keep_own_ports
from .._model import Model
from .._unsupported import unsupported
from ..errors import ArgumentError, UnsupportedError
from ._file import TfliteFile
from ._graph import Shape, Tensor
from ._prebuilt import PrebuiltModel
from ._resizable import ResizableModel

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Delegate", "Interpreter", "InterpreterWithCustomOps", "OpResolverType", "SignatureRunner", "load_delegate"]

# The release whose interface this follows, since programs compare it with those that they need.
__version__ = "2.4.1"


class OpResolverType(enum.Enum):
    """`BUILTIN_REF` means exact numerics, which give the bits of LiteRT's reference kernels."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class _MisuseError(ArgumentError, RuntimeError):
    """A wrong call for which LiteRT may raise `RuntimeError`."""


Delegate = unsupported("delegates", "choose a processor with `target`")


def load_delegate(library: str, options: Mapping[str, Any] | None = None) -> NoReturn:
    raise ArgumentError(f"modelc takes no delegate, such as {library}; choose a processor with `target`")


class Interpreter:
    """Compiles the model when tensors are allocated, or loads a `.so`. Keywords beyond LiteRT's are `modelc.Flags`.

    Those of LiteRT's that tune its delegates change nothing.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        **flags: Unpack[Flags],
    ) -> None:
        source = model_path or model_content
        if not source or model_path and model_content:
            raise ArgumentError("give either model_path or model_content")
        if num_threads is not None and num_threads < 1:
            raise ArgumentError(f"num_threads cannot be {num_threads}")
        if experimental_delegates:
            raise UnsupportedError("modelc takes no delegates; choose a processor with `target`")
        keep_own_ports(flags)
        if "shape" in flags:
            raise ArgumentError("an interpreter takes its shapes from resize_tensor_input")
        self.experimental_compress_quantization_zero_points = experimental_compress_quantization_zero_points
        is_exact = experimental_op_resolver_type.value == OpResolverType.BUILTIN_REF.value
        self._compiled: PrebuiltModel | ResizableModel
        if library := _library.library_path(source):
            self._compiled = PrebuiltModel(library, num_threads or 1, flags)
            if experimental_preserve_all_tensors:
                raise UnsupportedError("a library keeps no inner tensors; give the model's file")
            if is_exact and self._compiled.model.details["numerics"] != "exact":
                raise ArgumentError("BUILTIN_REF needs a library that was compiled with --numerics exact")
            self._graphs = self._compiled.graphs
            self._output_count = len(self._graphs[0].outputs)
        else:
            if is_exact:
                flags.setdefault("numerics", "exact")
            file = TfliteFile(source)
            self._output_count = len(file.graphs[0].outputs)
            if experimental_preserve_all_tensors:
                file = TfliteFile(file.with_results_as_outputs())
            self._compiled, self._graphs = ResizableModel(file, num_threads or 1, flags), file.graphs
        self._model: Model | None = None
        """`None` while tensors are not allocated."""
        self._has_state = False
        self._shapes = {tensor: tuple(tensor.shape) for graph in self._graphs for tensor in graph.inputs}
        self._inputs: dict[Tensor, NDArray[Any]] = {}
        self._outputs: dict[Tensor, NDArray[Any]] = {}
        self._ports = {
            (graph.subgraph, tensor.index): (entry, tensor)
            for entry, graph in reversed(list(enumerate(self._graphs)))
            for tensor in graph.outputs + graph.inputs
        }
        """Each input and output, with the first entry that has it, by its subgraph and its index."""

    def allocate_tensors(self) -> None:
        if self._model is not None:
            return
        before, model = self._compiled.model, self._compiled.model_for(self._shapes)
        if model is not before and self._has_state and model.details["memory"]["state_bytes"]:
            warnings.warn("the new shapes need a new library, whose variables have their first values", stacklevel=2)
        self._has_state &= model is before
        for tensor, shape in self._shapes.items():
            if tensor not in self._inputs or self._inputs[tensor].shape != shape:
                self._inputs[tensor] = np.zeros(shape, tensor.dtype)
        self._model, self._outputs = model, {}

    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int], strict: bool = False) -> None:
        tensor, shape = self._input(input_index), tuple(int(extent) for extent in tensor_size)
        if strict and not tensor.accepts(shape):
            free = tensor.shape_signature or tensor.shape
            raise _MisuseError(f'input "{tensor.name}" has the signature {list(free)}, so not {list(shape)}')
        self._resize(tensor, shape)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        self._set(self._input(tensor_index), value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        """Gives a port, a constant or a preserved tensor."""
        if (subgraph_index, tensor_index) not in self._ports and isinstance(self._compiled, ResizableModel):
            if (stored := self._compiled.file.constant(subgraph_index, tensor_index)) is not None:
                return stored
        return self._value(*self._port(tensor_index, subgraph_index)).copy()

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """Gives a function that views the tensor. As in LiteRT, do not keep a view across `invoke`."""
        port = self._port(tensor_index)
        return lambda: self._value(*port).view()

    def invoke(self) -> None:
        self._invoke(0)

    def reset_all_variables(self) -> None:
        """Resource variables also return to their first values, which they do not in LiteRT."""
        if self._compiled.model is not None:
            self._compiled.model.reset()
        self._has_state = False

    def get_input_details(self) -> list[dict[str, Any]]:
        return [self._details(0, tensor) for tensor in self._graphs[0].inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [self._details(0, tensor) for tensor in self._graphs[0].outputs[: self._output_count]]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[dict[str, Any]]:
        """An inner tensor has the shape that the file stores. A library lists only its ports."""
        found = {index: self._details(*port) for (graph, index), port in self._ports.items() if graph == subgraph_index}
        if isinstance(self._compiled, ResizableModel):
            inner = self._compiled.file.tensors(subgraph_index)
            found = {tensor.index: self._describe(tensor, tensor.shape) for tensor in inner} | found
        return [found[index] for index in sorted(found)]

    def num_subgraphs(self) -> int:
        if isinstance(self._compiled, PrebuiltModel):
            raise UnsupportedError("a library has only signatures, not subgraphs; give the model's file")
        return len(self._compiled.file.subgraphs)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        in_order = sorted(self._graphs, key=lambda graph: graph.signature_index)
        graphs = {each.signature_key: each for each in in_order if each.signature_key is not None}
        return {key: {"inputs": [*each.named_inputs], "outputs": [*each.named_outputs]} for key, each in graphs.items()}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        return SignatureRunner(self, signature_key)

    def _port(self, index: int, subgraph: int = 0) -> tuple[int, Tensor]:
        if (subgraph, index) not in self._ports:
            remedy = "experimental_preserve_all_tensors keeps the results of the main graph's operators"
            raise ArgumentError(f"tensor {index} is no input or output; {remedy}")
        return self._ports[subgraph, index]

    def _input(self, index: int) -> Tensor:
        _, tensor = self._ports.get((0, index), (0, None))
        if tensor is None or tensor not in self._shapes:
            raise ArgumentError(f"tensor {index} is no input")
        return tensor

    def _allocated(self) -> Model:
        if self._model is None:
            raise _MisuseError("the tensors are not allocated; call allocate_tensors first")
        return self._model

    def _resize(self, tensor: Tensor, shape: Shape) -> None:
        if not all(0 <= extent < 2**31 for extent in shape):
            raise ArgumentError(f'input "{tensor.name}" cannot have shape {list(shape)}')
        if shape != self._shapes[tensor]:
            self._shapes[tensor], self._model = shape, None

    def _set(self, tensor: Tensor, value: Any) -> None:
        self._allocated()
        given, own = np.asarray(value), self._inputs[tensor]
        if given.dtype != own.dtype:
            raise ArgumentError(f'input "{tensor.name}" has dtype {given.dtype}, but must have {own.dtype}')
        if given.shape != own.shape:
            raise ArgumentError(f'input "{tensor.name}" has shape {list(given.shape)}, but must have {list(own.shape)}')
        own[...] = given

    def _run(self, model: Model, entry: int) -> dict[Tensor, NDArray[Any]]:
        graph = self._graphs[entry]
        outputs = model._run_in_order(entry, [self._inputs[tensor] for tensor in graph.inputs])
        return dict(zip(graph.outputs, outputs, strict=True))

    def _invoke(self, entry: int) -> None:
        self._outputs.update(self._run(self._allocated(), entry))
        self._has_state = True

    def _value(self, entry: int, tensor: Tensor) -> NDArray[Any]:
        self._allocated()
        if tensor in self._inputs:
            return self._inputs[tensor]
        if tensor not in self._outputs:
            self._outputs[tensor] = np.zeros(self._shape(entry, tensor), tensor.dtype)
        return self._outputs[tensor]

    def _shape(self, entry: int, tensor: Tensor) -> Sequence[int]:
        """As in LiteRT, an output has its stored shape until it is allocated or, if data decides, computed."""
        if tensor in self._shapes:
            return self._shapes[tensor]
        if tensor in self._outputs:
            return self._outputs[tensor].shape
        if self._model is None:
            return tensor.shape
        graph, ports = self._graphs[entry], self._model.entries[entry]
        inputs = zip(ports.inputs, graph.inputs, strict=True)
        named = {name: n for port, each in inputs for name, n in zip(port.shape, self._shapes[each], strict=True)}
        extents = ports.outputs[graph.outputs.index(tensor)].shape
        if None not in extents:
            return tuple(extent if isinstance(extent, int) else named[extent] for extent in extents)
        if not self._compiled.has_dynamic_axes():
            return tensor.shape
        # Only a run gives extents that are computed from open ones. A copy runs, so that the variables do not change.
        with copy.copy(self._model) as spare:
            return self._run(spare, entry)[tensor].shape

    def _details(self, entry: int, tensor: Tensor) -> dict[str, Any]:
        return self._describe(tensor, self._shape(entry, tensor))

    def _describe(self, tensor: Tensor, shape: Sequence[int]) -> dict[str, Any]:
        zeros = tensor.zero_points if tensor.scales else []
        is_per_tensor = len(tensor.scales) == len(zeros) == 1
        if self.experimental_compress_quantization_zero_points and len(set(zeros)) == 1:
            zeros = zeros[:1]
        return {
            "name": tensor.name,
            "index": tensor.index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(tensor.shape_signature or shape, np.int32),
            "dtype": tensor.dtype.type,
            "quantization": (tensor.scales[0], tensor.zero_points[0]) if is_per_tensor else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(tensor.scales, np.float32),
                "zero_points": np.array(zeros, np.int32),
                "quantized_dimension": tensor.quantized_dimension,
                "block_size": 0,
            },
            "sparsity_parameters": _sparsity_parameters(tensor.sparsity) if tensor.sparsity else {},
        }


def _sparsity_parameters(sparsity: dict[str, Any]) -> dict[str, Any]:
    def describe(level: dict[str, Any]) -> dict[str, Any]:
        if level["is_dense"]:
            return {"format": 0, "dense_size": level["dense_size"]}
        return {"format": 1} | {f"array_{key}": np.array(level[key], np.int32) for key in ("segments", "indices")}

    axes = {key: np.array(sparsity[key], np.int32) for key in ("traversal_order", "block_map")}
    return {**axes, "dim_metadata": [*map(describe, sparsity["levels"])]}


class InterpreterWithCustomOps(Interpreter):
    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **keywords: Any) -> None:
        if custom_op_registerers:
            raise UnsupportedError("modelc cannot call custom operators; use Interpreter for those that it has itself")
        super().__init__(**keywords)


class SignatureRunner:
    """Runs one signature on arrays by name, resizing its inputs to fit them."""

    def __init__(self, interpreter: Interpreter, signature_key: str | None = None) -> None:
        entries = {g.signature_key: entry for entry, g in enumerate(interpreter._graphs) if g.signature_key is not None}
        if signature_key is None and len(entries) == 1:
            [signature_key] = entries
        if signature_key not in entries:
            raise ArgumentError(f"signature_key is {signature_key!r}, but the signatures are {list(entries)}")
        self._interpreter, self._entry = interpreter, entries[signature_key]
        graph = interpreter._graphs[self._entry]
        tensors = {tensor.index: tensor for tensor in graph.inputs + graph.outputs}
        if not {*graph.named_inputs.values(), *graph.named_outputs.values()} <= tensors.keys():
            raise UnsupportedError(
                f"signature {signature_key!r} names a tensor that is no input or output of its graph"
            )
        self._inputs = {name: tensors[index] for name, index in graph.named_inputs.items()}
        self._outputs = {name: tensors[index] for name, index in graph.named_outputs.items()}

    def __call__(self, /, **inputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        if inputs.keys() != self._inputs.keys():
            raise ArgumentError(f"the inputs given are {list(inputs)}, but the signature's are {list(self._inputs)}")
        interpreter = self._interpreter
        for name, value in inputs.items():
            interpreter._resize(self._inputs[name], np.shape(value))
        interpreter.allocate_tensors()
        for name, value in inputs.items():
            interpreter._set(self._inputs[name], value)
        interpreter._invoke(self._entry)
        return {name: interpreter._value(self._entry, tensor).copy() for name, tensor in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._interpreter._details(self._entry, tensor) for name, tensor in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._interpreter._details(self._entry, tensor) for name, tensor in self._outputs.items()}
