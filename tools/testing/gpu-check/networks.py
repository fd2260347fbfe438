"""The networks that are timed, with seeded weights, and their export to ONNX."""

import warnings
from pathlib import Path
from typing import Any

import torch

from cases import Case, Run, load, save
from comparison import FLOAT, HALF, Rule
from compiler import locked

SEQUENCE = 128


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """MiniLM-L6. It widens the mask itself: transformers would look at its values, which a CUDA graph cannot do."""

    def __init__(self) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        sizes = BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
        self.model = BertModel(sizes, add_pooling_layer=False)

    def forward(self, ids: Any, mask: Any, types: Any) -> Any:
        dtype = self.model.embeddings.word_embeddings.weight.dtype
        bias = (1 - mask[:, None, None, :].to(dtype)) * torch.finfo(dtype).min
        return self.model(input_ids=ids, attention_mask=bias, token_type_ids=types).last_hidden_state


class Field(torch.nn.Module):  # type: ignore[misc]
    """A model of transformers that takes one tensor, and the one of its results that counts."""

    def __init__(self, model: Any, field: str) -> None:
        super().__init__()
        self.model, self.field = model, field

    def forward(self, x: Any) -> Any:
        return getattr(self.model(x), self.field)


def build(name: str) -> Any:
    torch.manual_seed(0)
    if name == "minilm":
        return Encoder().eval()
    if name == "vit_base":
        from transformers import ViTConfig, ViTForImageClassification

        return Field(ViTForImageClassification(ViTConfig(num_labels=1000)), "logits").eval()
    if name == "whisper_encoder":
        from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder

        return Field(WhisperEncoder(WhisperConfig()), "last_hidden_state").eval()
    import torchvision

    return getattr(torchvision.models, name)().eval()


def sample(name: str) -> list[Any]:
    if name == "whisper_encoder":
        return [torch.randn(1, 80, 3000)]
    if name != "minilm":
        return [torch.randn(1, 3, 224, 224)]
    ids = torch.randint(1000, 30000, (1, SEQUENCE))
    return [ids, (torch.arange(SEQUENCE) < 100).long()[None], torch.zeros_like(ids)]


def calibrate(model: Any, inputs: list[Any]) -> None:
    """Gives each batch normalisation the statistics of its input, so that values keep their size through the layers.

    With the default scales and shifts, a random network magnifies rounding errors far more than a trained one. Quiet
    residual branches and positive shifts take that away."""
    layers = [(name, layer) for name, layer in model.named_modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for name, layer in layers:
        layer.momentum = 1.0
        layer.weight.uniform_(0.8, 1.2).mul_(0.2 if name.endswith("bn3") else 1.0)
        layer.bias.uniform_(0.5, 1.5).mul_(0.2 if name.endswith("bn3") else 1.0)
    if layers:
        model.train()(*inputs)
    model.eval()


def unsettle(model: Any) -> None:
    """A new transformer's biases are 0 and its scales 1, which a compiler could drop and a trained model lacks."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.LayerNorm):
            for vector in (each for each in layer.parameters() if each.dim() == 1):
                vector.add_(torch.randn_like(vector), alpha=0.05)


def export(name: str, half: bool, folder: Path) -> None:
    model, inputs = build(name), sample(name)
    calibrate(model, inputs)
    unsettle(model)
    if half:
        model.half().float()
        inputs = [tensor.half().float() if tensor.is_floating_point() else tensor for tensor in inputs]
    # The reference has the exported weights and inputs, but computes in `f32`.
    output = model(*inputs)
    if half:
        model, output = model.half(), output.half()
        inputs = [tensor.half() if tensor.is_floating_point() else tensor for tensor in inputs]
    torch.save(model.state_dict(), folder / "weights.pt")
    if isinstance(model, Encoder | Field):
        model.model.set_attn_implementation("eager")
    path = folder / f"{name}.onnx"
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes a fraction of the time of the default one.
        torch.onnx.export(model, tuple(inputs), str(path), dynamo=False, opset_version=17)
    run = Run([tensor.numpy() for tensor in inputs], [output.numpy()])
    save(folder, [Case(name, path, [run], rules={"standard": [Rule(HALF if half else FLOAT)]})])


def prepare(name: str, half: bool, folder: Path) -> None:
    """Fills the folder with the model, its weights and a run, unless it holds them."""
    # Several exports run at once.
    torch.set_num_threads(min(torch.get_num_threads(), 3))
    with locked(folder), torch.no_grad():
        if not (folder / "index.json").exists():
            export(name, half, folder)


def restore(folder: Path) -> tuple[Case, Any]:
    [case] = load(folder)
    model = build(case.name)
    model.load_state_dict(torch.load(folder / "weights.pt"), assign=True)
    return case, model
