"""What lessons ask of the cost model in `native/cost_model.py`, beyond its counts."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable

from minitvm.loops.checked import Access
from minitvm.loops.statements import Stage
from minitvm.loops.tensors import loads
from minitvm.native.cost_model import Cache, Place, stores


def fetches(log: Iterable[Access], cache: Cache) -> list[bool]:
    """Tell which accesses have to fetch their line. A full set drops the one unused for longest."""
    sets: dict[int, OrderedDict[tuple[str, int], None]] = defaultdict(OrderedDict)
    fetched = []
    for access in log:
        number = access.offset // cache.line_bytes
        line, held = (access.name, number), sets[number % cache.sets]
        fetched.append(line not in held)
        held[line] = None
        held.move_to_end(line)
        if len(held) > cache.ways:
            held.popitem(last=False)
    return fetched


def gathered(stage: Stage) -> list[str]:
    """Name the arrays that a vectorized loop reads, but not from neighbouring elements."""
    names = []
    for loops, store in stores(stage.body, []):
        if loops and loops[-1].kind == "vectorized":
            for element in loads(store.value):
                place = Place.of(element)
                if place.strides.get(loops[-1].var, place.size) != place.size:
                    names.append(element.tensor.name)
    return names
