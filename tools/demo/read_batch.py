"""Prints the first rows of batch files, with nothing but mmap and the standard library."""

import json
import math
import mmap
import struct
import sys

CODES = {"F32": "f", "I32": "i", "I64": "q"}

for path in sys.argv[1:]:
    with open(path, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    print(f"{path}: {header.pop('__metadata__')['rows']} rows, mapped in place")
    for name, tensor in sorted(header.items()):
        row = struct.Struct(f"<{math.prod(tensor['shape'][1:])}{CODES[tensor['dtype']]}")
        first = start + tensor["data_offsets"][0]
        rows = (row.unpack_from(data, first + i * row.size) for i in range(3))
        print(f"  {name:14}", *([round(value, 2) for value in values] for values in rows), "...")
