"""Export the project's model, and for tests/data/onnx small ones with both of PyTorch's exporters.

It needs `pip install torch onnxscript`. The tests need neither.
"""

import json
import math
import re
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    """Attention in which a token sees only those before it, and then two dense layers."""

    def __init__(self, width: int, heads: int, context: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.register_buffer("ones", torch.ones(context, context))

    def forward(self, x: Tensor) -> Tensor:
        batch, tokens, width = x.shape
        parts = self.qkv(self.norm(x)).split(width, dim=2)
        q, k, v = (part.view(batch, tokens, self.heads, -1).transpose(1, 2) for part in parts)
        scores = q @ k.transpose(-2, -1) / math.sqrt(width // self.heads)
        scores = scores.masked_fill(self.ones.tril()[:tokens, :tokens] == 0, -math.inf)
        x = x + self.out((scores.softmax(-1) @ v).transpose(1, 2).reshape(x.shape))
        return x + self.mlp(x)


class GPT(nn.Module):
    """Scores each word of the vocabulary as the next token."""

    def __init__(self, words: int = 20, width: int = 8, context: int = 12) -> None:
        super().__init__()
        self.word, self.place = nn.Embedding(words, width), nn.Embedding(context, width)
        self.blocks = nn.Sequential(Block(width, 2, context), Block(width, 2, context))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, words))

    def forward(self, ids: Tensor) -> Tensor:
        x = self.word(ids) + self.place(torch.arange(ids.shape[1]))
        return self.head(self.blocks(x)[:, -1])


class MNIST(nn.Module):
    """The usual network for handwritten digits, with fewer channels."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Conv2d(4, 2, 3), nn.ReLU())
        self.head = nn.Sequential(nn.Linear(288, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 10))

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.features(x), 2)
        return functional.log_softmax(self.head(torch.flatten(x, 1)), dim=1)


class Mobile(nn.Module):
    """An inverted residual block with a squeeze-and-excitation gate, as in MobileNetV3."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.Hardswish())
        self.wide = nn.Sequential(
            nn.Conv2d(4, 8, 1), nn.ReLU6(), nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.SiLU()
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.narrow = nn.Conv2d(8, 4, 1)
        self.head = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.PReLU(6), nn.Linear(6, 5))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        wide = self.wide(x)
        return self.head((x + self.narrow(wide * self.gate(wide))).mean((2, 3)))


class UNet(nn.Module):
    """Two levels down, and up again in two ways. Each pixel gets its scores, and then its class."""

    def __init__(self) -> None:
        super().__init__()
        self.top = nn.Sequential(nn.Conv2d(3, 4, 3, 1, 1), nn.GroupNorm(2, 4), nn.LeakyReLU(0.2))
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 6, 3, 1, 1), nn.InstanceNorm2d(6))
        self.bottom = nn.Sequential(
            nn.Conv2d(6, 8, 3, 2, 1), nn.ELU(), nn.ConvTranspose2d(8, 6, 3, 2, 1, 1)
        )
        self.head = nn.Conv2d(16, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        middle = self.middle(top := self.top(x))
        both = torch.cat([middle, self.bottom(middle)], 1)
        large = functional.interpolate(both, top.shape[2:], mode="bilinear")
        scores = self.head(torch.cat([top, large], 1))
        classes = scores.argmax(1, keepdim=True).float()
        return torch.cat([scores - scores.amin(1, keepdim=True), classes], 1)


class Decoder(nn.Module):
    """Makes an image from a sequence, with sines, an LSTM and three ways to grow a picture."""

    def __init__(self) -> None:
        super().__init__()
        self.memory = nn.LSTM(6, 8, batch_first=True, bidirectional=True)
        self.grow = nn.Sequential(
            *[nn.Unflatten(1, (4, 2, 2)), nn.ConvTranspose2d(4, 8, 4, 2, 1), nn.Mish()],
            *[nn.PixelShuffle(2), nn.Upsample(scale_factor=2), nn.Conv2d(2, 1, 3), nn.Softplus()],
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.grow(self.memory(torch.cat([x.sin(), x.cos()], 2))[0][:, -1])


def without_paths(path: Path) -> None:
    """Nodes carry stack traces, with this machine's paths. Weights stay where they were put."""
    proto = onnx.load(path, load_external_data=False)
    for node in proto.graph.node:
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    path.write_bytes(proto.SerializeToString())


def export_project(root: Path, recorded: Path) -> None:
    """Run the very lines that the notebook shows, and keep a sample of PyTorch's result."""
    cells = json.loads((root / "notebooks/project.ipynb").read_text("utf-8"))["cells"]
    prose = "".join(line for cell in cells for line in cell["source"])
    names: dict[str, Any] = {}
    with chdir(root / "minitvm/lessons"):
        exec(re.findall(r"```python\n(import torch.*?)```", prose, re.DOTALL)[0], names)
        without_paths(Path("segmenter.onnx"))
    x = np.random.default_rng(0).standard_normal((1, 3, 128, 128), "float32")
    np.save(recorded, names["model"](torch.from_numpy(x)).detach().numpy()[..., ::9, ::9])


def export(model: nn.Module, x: Tensor, stem: Path) -> None:
    """Save both exports, and an input with PyTorch's own result."""
    np.savez(stem.with_suffix(".npz"), x=x.numpy(), y=model.eval()(x).detach().numpy())
    for exporter in "dynamo", "torchscript":
        path = stem.with_name(f"{stem.name}_{exporter}.onnx")
        torch.onnx.export(model, (x,), path, dynamo=exporter == "dynamo")
        without_paths(path)


if __name__ == "__main__":
    folder = Path(__file__).parent.parent / "tests/data/onnx"
    torch.manual_seed(0)
    # The older exporter fails on the bare layer, whose default arguments it turns into tensors.
    encoder = nn.Sequential(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True))
    export(encoder, torch.randn(2, 5, 16), folder / "encoder")
    export(GPT(), torch.randint(20, (2, 6)), folder / "gpt")
    export(MNIST(), torch.randn(2, 1, 28, 28), folder / "mnist")
    export(Mobile(), 3 * torch.randn(2, 3, 12, 12), folder / "mobile")
    export(UNet(), torch.randn(1, 3, 12, 16), folder / "unet")
    export(Decoder(), torch.randn(2, 4, 3), folder / "decoder")
    export_project(folder.parents[2], folder / "segmenter.npy")
