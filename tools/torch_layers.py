"""Export the common layers of `torch.nn` with both exporters, and compare our machine code.

    python tools/torch_layers.py [TEXT ...]

It needs `pip install torch onnxscript`. With TEXT, it tries only the layers that contain it.
The exit status is 1 if a result is wrong, or a layer that is not in `REFUSED` is refused.
"""

import logging
import re
import sys
import warnings
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import minitvm as mt
from minitvm.frontend import from_onnx

ROWS, SIGNAL, IMAGE, VOLUME = (3, 8), (2, 4, 9), (2, 4, 6, 9), (1, 4, 3, 4, 5)

LAYERS = {
    ROWS: """
        ReLU(); ReLU6(); LeakyReLU(0.2); PReLU(); PReLU(8); RReLU(); ELU(0.7); SELU(); CELU(0.5)
        GELU(); GELU('tanh'); SiLU(); Mish(); GLU(); Sigmoid(); LogSigmoid(); Tanh(); Softsign()
        Softplus(); Softplus(2); Hardswish(); Hardsigmoid(); Hardtanh(-2, 1); Hardshrink()
        Softshrink(); Tanhshrink(); Threshold(0.1, 20); Softmax(1); Softmin(1); LogSoftmax(0)
        Linear(8, 3); Linear(8, 3, bias=False); Identity(); Dropout(); AlphaDropout()
        BatchNorm1d(8); LayerNorm(8, bias=False); RMSNorm(8); Unflatten(1, (2, 4))
        Bilinear(8, 8, 2)(x, x); CosineSimilarity()(x, x.exp()); PairwiseDistance()(x, x.exp())
        x.sin(); x.cos(); x.floor(); x.ceil(); x.round(); x.sign(); x.abs().rsqrt(); x.abs().log1p()
        x.argmax(1); x.argmin(0, keepdim=True); x.argmax(); x.amin(1); x.min(); x.max(1)[0]
        x.var(1); x.std(0); x.norm(dim=1); x.norm(1, 1); x.logsumexp(1); x.prod(1); x.cumsum(1)
        F.normalize(x); x.clamp(min=0); x.flip(1); x.roll(2, 1); x.repeat_interleave(2, 1)
        torch.stack([x, -x], 1); x.chunk(2, 1)[1]; (x > 0) ^ (x < 1); (x > 0).any(1); x.square()
        torch.einsum('ik,jk->ij', x, x); F.one_hot(x.argmax(1), 8); x.topk(2)[0]; x.sort()[0]
        Embedding(8, 3)(x.argmax(1)); x.nan_to_num(); x.expm1(); x.tan(); x.atan()
    """,
    SIGNAL: """
        Conv1d(4, 6, 3, 2, 1); Conv1d(4, 4, 3, padding='same', dilation=2, groups=4)
        ConvTranspose1d(4, 2, 4, 2, 1); BatchNorm1d(4); InstanceNorm1d(4); GroupNorm(2, 4)
        MaxPool1d(2); AvgPool1d(3, 2, 1); AdaptiveAvgPool1d(1); AdaptiveAvgPool1d(3); LPPool1d(2, 3)
        Upsample(scale_factor=2, mode='linear'); Upsample(13); ReflectionPad1d(2); Flatten()
        MultiheadAttention(9, 3, batch_first=True)(x, x, x)[0]
        F.scaled_dot_product_attention(x[None], x[None], x[None], is_causal=True)
        TransformerDecoderLayer(9, 3, 8, batch_first=True)(x, x)
        torch.einsum('bqd,bkd->bqk', x, x)
        RNN(9, 5)(x)[0]; GRU(9, 5, batch_first=True)(x)[0]; LSTM(9, 5, 2)(x)[0]
        LSTM(9, 5, bidirectional=True)(x)[1][1]; LSTMCell(9, 5)(x[0])[0]; GRUCell(9, 5)(x[0])
    """,
    IMAGE: """
        Conv2d(4, 6, 3, 2, 1); Conv2d(4, 4, 4, padding='same'); Conv2d(4, 8, 3, groups=4)
        Conv2d(4, 2, 3, padding=1, padding_mode='reflect')
        Conv2d(4, 2, 3, padding=1, padding_mode='circular')
        ConvTranspose2d(4, 2, 2, 2); ConvTranspose2d(4, 2, 3, 2, 1, 1)
        ConvTranspose2d(4, 2, 4, 2, 1)
        ConvTranspose2d(4, 6, (3, 2), (1, 3), groups=2, dilation=2, bias=False)
        BatchNorm2d(4); BatchNorm2d(4, affine=False); GroupNorm(2, 4); GroupNorm(1, 4, affine=False)
        InstanceNorm2d(4); InstanceNorm2d(4, affine=True); LayerNorm((6, 9)); LocalResponseNorm(3)
        InstanceNorm2d(4, track_running_stats=True); PReLU(4); Softmax2d(); Dropout2d()
        MaxPool2d(3, 2, 1); MaxPool2d(2, ceil_mode=True); AvgPool2d(2); LPPool2d(2, 2)
        AvgPool2d(3, 1, 1, count_include_pad=False); AdaptiveAvgPool2d(1); AdaptiveAvgPool2d((2, 3))
        AdaptiveAvgPool2d(4); AdaptiveMaxPool2d(1); AdaptiveMaxPool2d((2, 3))
        Upsample(scale_factor=2); Upsample(scale_factor=1.5); Upsample((4, 5), mode='nearest-exact')
        Upsample(scale_factor=2, mode='bilinear'); Upsample((7, 20), mode='bilinear')
        Upsample(scale_factor=2, mode='bicubic'); Upsample((3, 3), mode='area')
        UpsamplingBilinear2d(scale_factor=2); F.interpolate(x, scale_factor=0.5, mode='bilinear')
        F.interpolate(x, (3, 4), mode='bilinear', antialias=True)
        PixelShuffle(2); PixelUnshuffle(3); ChannelShuffle(2); Unfold(2)
        ZeroPad2d((1, 0, 2, -1)); ConstantPad2d(1, 3.5); ReflectionPad2d(2); ReplicationPad2d(1)
        CircularPad2d(1); MaxUnpool2d(2)(*F.max_pool2d(x, 2, return_indices=True))
    """,
    VOLUME: """
        BatchNorm3d(4); InstanceNorm3d(4); AdaptiveAvgPool3d(1); Conv3d(4, 2, 2); MaxPool3d(2)
        Upsample(scale_factor=2, mode='trilinear')
    """,
}
"""By the shape of the input `x`. One that does not mention `x` is called on it."""

REFUSED = ("prod(", "one_hot(", "topk(", "sort(", "atan(", "MaxUnpool2d(")


class Formula(nn.Module):
    """An expression in `x`. If it starts with a class of `torch.nn`, that is made just once."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text
        if text[0].isupper() and not text.startswith("F."):
            maker, gap, rest = text.partition(")(")
            self.layer = eval(maker + gap[:1], vars(nn))
            self.text = f"layer({rest or 'x)'}"
            for tensor in self.state_dict().values():  # Norms start with ones and zeros.
                tensor += (torch.rand(tensor.shape) / 4).to(tensor.dtype)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        names = {"x": x, "layer": getattr(self, "layer", None), "F": functional, "torch": torch}
        return eval(self.text, names)


def outcome(text: str, shape: tuple[int, ...], dynamo: bool, path: Path) -> str:
    torch.manual_seed(0)
    model, x = Formula(text).eval(), 3 * torch.randn(shape)
    try:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            torch.onnx.export(model, (x,), path, dynamo=dynamo)
    except Exception:
        return "not exported"
    try:
        exe = mt.vm.compile(from_onnx(path), target="llvm")
    except mt.Error as error:
        return f"refused: {error}"
    ours, theirs = exe.run(x.numpy()), model(x).detach().numpy()
    same = ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    return "WRONG" if not same else f"falls back: {exe.fallbacks}" if exe.fallbacks else "right"


def main(wanted: list[str]) -> int:
    warnings.simplefilter("ignore")
    logging.disable()
    outcomes, surprises = Counter[str](), 0
    with TemporaryDirectory() as folder:
        for shape, listing in LAYERS.items():
            for text, dynamo in product(re.split(r"\s*[;\n]\s*", listing.strip()), [True, False]):
                if not wanted or any(each in text for each in wanted):
                    found = outcome(text, shape, dynamo, Path(folder, "layer.onnx"))
                    outcomes[kind := found.partition(":")[0]] += 1
                    is_known = kind == "refused" and any(each in text for each in REFUSED)
                    if kind not in ("right", "not exported") and not is_known:
                        surprises += 1
                        print(f"{text}, dynamo={dynamo}: {found}")
    print(f"{outcomes.total() // 2} layers, from two exporters: {dict(outcomes)}")
    return surprises


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) > 0)
