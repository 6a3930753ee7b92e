"""Measure the back end beside its peers, and print the last tables of docs/performance.md.

pip install -e ".[bench]"
python benchmarks/machine_code.py [kernels] [overheads] [resnet] [parts] [search] [costs] [minilm]
"""

import runpy
import time
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
from peers import bare_matmuls, in_pytorch, in_tvm
from threadpoolctl import threadpool_limits
from timing import Rows, print_tables, seconds

import minitvm as mt
from minitvm import debug, loops, networks
from minitvm.lessons.project import MODEL
from minitvm.native import NativeCompiler, Options, Scheduler
from minitvm.ops.layers import batch_matmul
from minitvm.views.timing import best_times, ms

native = partial(mt.vm.compile, target="llvm")


def noise(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape, "float32")


def dense(rows: int, columns: int, depth: int) -> mt.Expr:
    return mt.nn.dense(mt.var("x", shape=(rows, depth)), mt.const(noise(columns, depth)))


def five_calls() -> mt.Expr:
    x = mt.var("x", shape=(4_000_000,))
    return mt.nn.relu((x * mt.const(2.0) + mt.const(1.0)) * x - mt.const(3.0))


def checked_runner(program: Any, executable: Any) -> Callable[[], object]:
    """Return what runs an executable, once it has agreed with the interpreter."""
    args = debug.random_inputs(program)
    assert debug.same_value(mt.evaluate(program, *args), executable.run(*args))
    return partial(executable.run, *args)


def beside(work: str, program: Any, yardstick: str, theirs: Callable[[], object]) -> list[str]:
    runners = [checked_runner(program, native(program, threads=n)) for n in (1, 2)]
    one, two, other = best_times(*runners, theirs, rounds=1_000, patience=2)
    return [work, yardstick, ms(one), ms(other), f"{one / other:.2f}", ms(two)]


PRODUCTS = [
    (512, 512, 512),
    (509, 521, 499),
    (100, 70, 3000),
    (2000, 33, 65),
    (4000, 10, 300),
    (4000, 3, 64),
    (1, 1000, 512),
]
"""Rows, columns and depth."""

HEAD = ["Work", "Yardstick", "Ours", "Theirs", "Times as long", "Ours on two threads"]


def kernels() -> Rows:
    yield HEAD
    for m, n, k in PRODUCTS:
        product = partial(np.matmul, noise(m, k), noise(k, n))
        yield beside(f"`nn.dense`, {m} × {n} × {k}", dense(m, n, k), "`numpy.matmul`", product)
    interpreted = partial(mt.evaluate, five_calls(), noise(4_000_000))
    yield beside(
        "Five elementwise calls, 4 million floats", five_calls(), "`evaluate`", interpreted
    )


def overheads() -> Rows:
    """What is left when the kernels have next to nothing to do."""
    x = mt.var("x", shape=(1, 64))
    chains = [reduce(lambda y, _: -y, range(length), x) for length in (1, 500)]
    one, many = best_times(*[checked_runner(y, native(y, [])) for y in chains], rounds=200)
    layers = reduce(lambda y, n: mt.nn.dense(y, mt.const(noise(64, 64) + n)), range(1000), x)
    yield ["Work", "Takes"]
    yield ["A run of one tiny kernel", f"{one * 1e6:.0f} µs"]
    yield ["A run of 500", f"{many * 1e6:.0f} µs"]
    yield ["Compiling 1,000 dense layers", f"{seconds(partial(native, layers)):.1f} s"]


def resnet() -> Rows:
    mod = networks.resnet18()
    start = time.perf_counter()
    executable = native(mod)
    compiling = time.perf_counter() - start
    [image] = debug.random_inputs(mod)
    rivals = {
        "Machine code": checked_runner(mod, executable),
        "Machine code on two threads": checked_runner(mod, native(mod, threads=2)),
        "Its 20 convolutions as bare `numpy.matmul`s": bare_matmuls(mod),
        "PyTorch, eager": partial(in_pytorch(mod), image),
        "`evaluate`": partial(mt.evaluate, mod, image),
    }
    times = dict(zip(rivals, best_times(*rivals.values()), strict=True))
    rivals["TVM, untuned"] = partial(in_tvm(mod), image)
    [times["TVM, untuned"]] = best_times(rivals["TVM, untuned"], rounds=1)
    for name in "PyTorch, eager", "TVM, untuned":
        assert debug.same_value(mt.evaluate(mod, image), rivals[name]())
    yield ["ResNet-18", "Takes"]
    yield from ([name, ms(duration)] for name, duration in times.items())
    yield ["Compiling it to machine code", f"{compiling:.1f} s"]
    plan = executable.plan
    results = [b.tensor for b in plan.buffers if " " not in b.name]
    yield [
        "Its intermediate results, unplanned",
        f"{sum(x.size_in_bytes for x in results) / 1e6:.1f} MB",
    ]
    yield ["The same and the padded copies, as planned", f"{plan.size / 1e6:.1f} MB"]


def minilm() -> Rows:
    """It downloads the model twice: as ONNX, and for PyTorch."""
    import torch
    from transformers import AutoModel

    tool = runpy.run_path(str(Path(__file__).parents[1] / "tools/minilm.py"))
    model, inputs = tool["model_and_inputs"](128)
    mod = mt.frontend.from_onnx(model, shape={name: x.shape for name, x in inputs.items()})
    start = time.perf_counter()
    executable = native(mod)
    compiling = time.perf_counter() - start
    torch.set_num_threads(1)
    eager = torch.inference_mode()(
        AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    )
    tensors = {name: torch.from_numpy(x) for name, x in inputs.items()}
    assert debug.same_value(
        eager(**tensors).last_hidden_state.numpy(), executable.run(inputs=inputs)
    )
    rivals = {
        "Its products as bare `numpy.matmul`s": bare_matmuls(mod, [mt.nn.dense, batch_matmul]),
        "Machine code": partial(executable.run, inputs=inputs),
        "Machine code on two threads": partial(native(mod, threads=2).run, inputs=inputs),
        "PyTorch, eager": partial(eager, **tensors),
    }
    times = best_times(*rivals.values())
    yield ["all-MiniLM-L6-v2, 128 tokens", "Takes", "Times the bare products"]
    yield from ([name, ms(t), f"{t / times[0]:.2f}"] for name, t in zip(rivals, times, strict=True))
    yield ["Compiling it to machine code", f"{compiling:.1f} s", ""]


class NoTiles(Scheduler):
    def tile_shape(self, rows: int, vectors: int) -> tuple[int, int]:
        return 1, 1


class NoVectors(Scheduler):
    def lanes(self, tensor: loops.Tensor) -> int:
        return 1

    def along_rows(self, schedule: loops.Schedule) -> None:
        return None


class NoPacking(Scheduler):
    def schedule(self, *args: Any) -> loops.Schedule:
        schedule = super().schedule(*args)
        return loops.Schedule(schedule.tensor).replay(x for x in schedule.steps if x[0] != "pack")


def parts() -> Rows:
    """Switch off one thing at a time."""
    unfused = [each for each in mt.vm.default_passes() if each.name != "FuseOps"]
    compilers = {
        "Nothing": native,
        "Fusion": partial(native, passes=unfused),
        "Tiling": NativeCompiler(Options(NoTiles())).compile,
        "Vectors": NativeCompiler(Options(NoVectors())).compile,
        "Packing": NativeCompiler(Options(NoPacking())).compile,
    }
    columns = []
    for program in dense(512, 512, 512), five_calls(), networks.resnet18():
        runners = [checked_runner(program, compile(program)) for compile in compilers.values()]
        columns.append(map(ms, best_times(*runners, rounds=5)))
    yield ["Switched off", "`nn.dense`, 512 × 512 × 512", "Five elementwise calls", "ResNet-18"]
    yield from map(list, zip(compilers, *columns, strict=True))


def paired(work: str, times: list[list[float]]) -> list[str]:
    """Sum up pairs of times that were taken one after the other."""
    ratio = np.median([new / old for old, new in times])
    return [work, *map(ms, np.median(times, axis=0)), f"{ratio:.2f}"]


def search() -> Rows:
    """Each gain is timed afresh, in whole runs, and not taken from the search's own table."""
    yield ["Work", "By the rules", "Tuned", "Times as long"]
    for m, n, k in (2000, 33, 65), (509, 521, 499), (100, 70, 3000), (4000, 10, 300), (4000, 3, 64):
        executable = native(program := dense(m, n, k))
        both = [checked_runner(program, x) for x in (executable, executable.tune("fused_nn_dense"))]
        yield paired(
            f"`nn.dense`, {m} × {n} × {k}", [best_times(*both, rounds=1) for _ in range(500)]
        )
    executable = tuned = native(mod := networks.resnet18())
    for name, kernel in executable.kernels.items():
        tuned = tuned if kernel.is_view else tuned.tune(name)
    [image] = debug.random_inputs(mod)
    profiles = [[x.profile(image).kernels for x in (executable, tuned)] for _ in range(9)]
    kinds = {
        "sixteen 3 × 3 convolutions": lambda x: "conv2d" in x.name and x.arg_shapes[1][-1] == 3,
        "first convolution": lambda x: "conv2d" in x.name and x.arg_shapes[1][-1] == 7,
        "three 1 × 1 convolutions": lambda x: "conv2d" in x.name and x.arg_shapes[1][-1] == 1,
        "max pool": lambda x: "max_pool" in x.name,
    }
    for kind, is_one in kinds.items():
        times = [[sum(x.seconds for x in each if is_one(x)) for each in pair] for pair in profiles]
        yield paired(f"ResNet-18's {kind}", times)
    both = [checked_runner(mod, x) for x in (executable, tuned)]
    yield paired("All of ResNet-18", [best_times(*both, rounds=1) for _ in range(100)])


def costs() -> Rows:
    """Set each kernel's cost beside its time. Under 10 µs, a time is mostly the clock's."""
    project = mt.frontend.from_onnx(MODEL)
    plain = native(small := dense(256, 256, 256), threads=1)
    steps = [
        (),
        (("reorder", "k", "j"),),
        (("split", "j", 8), ("reorder", "k", "j_inner"), ("vectorize", "j_inner")),
        (("split", "j", 8), ("reorder", "k", "j_inner"), ("vectorize", "j_inner"), ("pack", "p1")),
    ]
    groups = {
        "The first table's products": [dense(*each) for each in PRODUCTS],
        "Five elementwise calls": [five_calls()],
        "ResNet-18": [networks.resnet18()],
        "A transformer block": [networks.transformer_block(128, 384, 12)],
        "The project's model": [project],
    }
    runs = {name: [(x, native(x, threads=1)) for x in each] for name, each in groups.items()}
    runs["One product, on poor schedules"] = [
        (small, plain.with_schedule("fused_nn_dense", each)) for each in steps
    ]
    yield [
        "Kernels of",
        "Kernels",
        "Nanoseconds for 10 of cost: median",
        "Least",
        "Most",
    ]
    everything = []
    for name, programs in runs.items():
        rates = []
        for program, executable in programs:
            args = debug.random_inputs(program)
            profiles = [executable.profile(*args) for _ in range(5)]
            for kernel, counts in executable.cost(*args).kernels.items():
                best = min(x.seconds for each in profiles for x in each.kernels if x.name == kernel)
                if best >= 1e-5:
                    rates.append(best * 1e10 / counts.total)
                    everything.append((counts.total, best))
        numbers = np.quantile(rates, [0.5, 0, 1])
        yield [name, str(len(rates)), *[f"{x:.1f}" for x in numbers]]
    ranks = np.argsort(np.argsort(everything, axis=0), axis=0)
    print(f"Rank correlation over {len(everything)} kernels: {np.corrcoef(ranks.T)[0, 1]:.2f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        print_tables(
            {x.__name__: x for x in (kernels, overheads, resnet, parts, search, costs, minilm)}
        )
