"""How much memory this process holds, and in what."""

import ctypes
import gc
import os
import re
import sys
from collections import Counter, deque
from pathlib import Path
from typing import NamedTuple

COLUMNS = ("objects", "items", "bytes")


class Census(NamedTuple):
    blocks: int  # that Python has allocated
    items: int  # in all lists, dicts, sets and deques, which can grow without a new block
    size: int  # bytes of all objects, which shows the kernel's arrays
    resident: int  # bytes, which shows what C and Rust keep. It is 0 except on Linux
    kinds: str  # each type's count, items and bytes, as text so that it takes one block

    @staticmethod
    def take():
        sys._clear_type_cache()
        gc.collect()
        blocks, resident = sys.getallocatedblocks(), resident_bytes()
        kinds = in_a_child(kinds_of_object)  # which takes more memory than a leak would
        _, items, sizes = tables(kinds)
        return Census(blocks, items.total(), sizes.total(), resident, kinds)

    def growth_since(self, former):
        """The types that have grown most."""
        columns = zip(COLUMNS, tables(self.kinds), tables(former.kinds), strict=True)
        return {name: dict((now - then).most_common(5)) for name, now, then in columns}


def tables(kinds):
    rows = [line.rsplit(" ", len(COLUMNS)) for line in kinds.splitlines()]
    return [Counter({row[0]: int(row[column]) for row in rows}) for column in (1, 2, 3)]


def in_a_child(function):
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            with open(writing, "w") as pipe:
                pipe.write(function())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    assert text, "the census failed"
    return text


def kinds_of_object():
    counts, items, sizes = Counter(), Counter(), Counter()
    for obj in reachable():
        name = type(obj).__qualname__
        counts[name] += 1
        items[name] += len(obj) if isinstance(obj, list | dict | set | deque) else 0
        sizes[name] += 0 if isinstance(obj, type) else sys.getsizeof(obj)
    return "\n".join(f"{name} {counts[name]} {items[name]} {sizes[name]}" for name in counts)


def reachable():
    """The collector lists only containers, and not all of those."""
    found = gc.get_objects()
    seen = set()
    while found:
        obj = found.pop()
        if id(obj) not in seen and not isinstance(obj, Census):
            seen.add(id(obj))
            found += gc.get_referents(obj)
            yield obj


def resident_bytes():
    """Less what glibc has been given back, and would keep."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    status = Path("/proc/self/status")
    return int(re.search(r"VmRSS:\s*(\d+)", status.read_text())[1]) << 10 if status.exists() else 0
