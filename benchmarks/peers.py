"""One of our image networks as bare products, and call for call in PyTorch and in TVM."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import minitvm as mt
from minitvm.ops import nn


def translate(main: mt.Function, data: Any, constant: Any, operators: Mapping[mt.Op, Any]) -> Any:
    """Go through a function's nodes, and do each with another library's operators."""
    values = {main.params[0]: data}
    for node in mt.post_order(main.body):
        match node:
            case mt.Constant():
                values[node] = constant(node)
            case mt.TupleGetItem(batch_norm):
                values[node] = values[batch_norm]
            case mt.Call(op, args, attrs):
                values[node] = operators[op](attrs, *[values[arg] for arg in args])
    return values[main.body]


def bare_matmuls(mod: mt.IRModule) -> Callable[[], object]:
    """Return what does a network's convolutions as matrix products, on arrays that are ready."""
    matrices = []
    for node, kind in mt.infer_type(mod).items():
        if isinstance(node, mt.Call) and node.op is mt.nn.conv2d:
            weight = node.args[1].data.reshape(kind.shape[1], -1)
            patches = np.ones((weight.shape[1], kind.shape[2] * kind.shape[3]), "float32")
            matrices.append((weight, patches))
    return lambda: [a @ b for a, b in matrices]


def in_pytorch(mod: mt.IRModule) -> Callable[[Any], Any]:
    import torch
    from torch.nn import functional as f

    torch.set_num_threads(1)
    operators = {
        nn.conv2d: lambda a, x, w: f.conv2d(x, w, None, a.strides, a.padding),
        nn.batch_norm: lambda _, x, gamma, beta, mean, var: f.batch_norm(x, mean, var, gamma, beta),
        nn.max_pool2d: lambda a, x: f.max_pool2d(x, a.pool_size, a.strides, a.padding),
        nn.global_avg_pool2d: lambda _, x: f.adaptive_avg_pool2d(x, 1),
        nn.batch_flatten: lambda _, x: x.flatten(1),
        nn.dense: lambda _, x, w: f.linear(x, w),
        nn.relu: lambda _, x: x.relu(),
        nn.softmax: lambda _, x: x.softmax(-1),
        **dict.fromkeys([mt.add, nn.bias_add], lambda _, x, y: x + y),
    }
    nodes = mt.post_order(mod["main"])
    weights = {x: torch.tensor(x.data) for x in nodes if isinstance(x, mt.Constant)}

    @torch.inference_mode()
    def run(image: Any) -> Any:
        return translate(mod["main"], torch.from_numpy(image), weights.get, operators).numpy()

    return run


def in_tvm(mod: mt.IRModule) -> Callable[[Any], Any]:
    os.environ["TVM_NUM_THREADS"] = "1"
    import tvm
    from tvm import relax
    from tvm.relax import op

    operators = {
        nn.conv2d: lambda a, x, w: op.nn.conv2d(x, w, a.strides, a.padding),
        nn.batch_norm: lambda _, *args: op.nn.batch_norm(*args, axis=1, training=False)[0],
        nn.max_pool2d: lambda a, x: op.nn.max_pool2d(x, a.pool_size, a.strides, a.padding),
        nn.global_avg_pool2d: lambda _, x: op.mean(x, [2, 3], keepdims=True),
        nn.batch_flatten: lambda _, x: op.reshape(x, (1, -1)),
        nn.dense: lambda _, x, w: op.linear(x, w),
        nn.relu: lambda _, x: op.nn.relu(x),
        nn.softmax: lambda _, x: op.nn.softmax(x),
        **dict.fromkeys([mt.add, nn.bias_add], lambda _, x, y: op.add(x, y)),
    }
    builder, shape = relax.BlockBuilder(), mod["main"].params[0].type_annotation.shape
    emitting = {ours: lambda *args, f=f: builder.emit(f(*args)) for ours, f in operators.items()}
    data = relax.Var("data", relax.TensorType(shape, "float32"))
    with builder.function("main", [data]):
        with builder.dataflow():
            result = translate(mod["main"], data, lambda x: relax.const(x.data.copy()), emitting)
            result = builder.emit_output(result)
        builder.emit_func_output(result)
    fused = relax.get_pipeline("zero")(relax.transform.DecomposeOpsForInference()(builder.get()))
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    machine = relax.VirtualMachine(tvm.compile(fused, target), tvm.cpu())
    return lambda image: machine["main"](tvm.runtime.tensor(image)).numpy()
