"""From one `invoke_packed` instruction to something that can be called on arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from minitvm import loops
from minitvm.errors import Error
from minitvm.ir import Constant, Function, Op, TupleType, Type, post_order
from minitvm.ir.types import Array, compatible
from minitvm.loops import Tensor
from minitvm.loops.kernel import allocate, row_by_row
from minitvm.loops.lowering import computes
from minitvm.loops.schedule import unused_name
from minitvm.native.computes import RESHAPES
from minitvm.native.fusion import Inlined, Tensors, fuse, leaves, type_of
from minitvm.ops.apply import Value

if TYPE_CHECKING:
    from minitvm.native.executable import NativeCompiler

Reschedule = Callable[[loops.Schedule], loops.Schedule]
