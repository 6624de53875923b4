"""The inputs that each fuzzer starts from. The comment at the top of its C file gives their form."""

import gzip
import json
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator

from PIL import Image

from support import compressed, formats, media
from support.tfrecord import example, field, frame, sequence_example, varint

THEN = b"\n#--\n"
VIEWS = 20  # of pipeline_every_kind

CONTEXT = {
    "i": 7,
    "f": 0.5,
    "s": "one",
    "is": [1, 2, 3, 200, 5, 6],
    "fs": [1.0, 2.5, 3.0, 4.0],
    "ss": ["two", "", "three"],
    "z": zlib.compress(bytes(8)),
    "raw": bytes(range(48)),
    "rows": 4,
    "parts": [2, 0, 1],
    "sides": [4, 4, 3],
    "png": [media.encode(media.noise(3, 4, 3))],
}
RECORD = sequence_example(CONTEXT, {"li": [[1, 2], [3]], "lf": [[0.5], []], "ls": [["a", "bc"], ["d"]]})

TENSORS = [
    "i: {dtype: int8, default: 3, present: true, optional: true}, n: {from: '@record'}",
    "x: {from: [i, f], steps: [log1p, scale: 2, normalize: {mean: [1, 2], std: 0.5}], dtype: bfloat16}",
    "is: {shape: [2, 3], steps: [add: -1, mod: 5, clip: [0, 4], one_hot: 5]}",
    "fs: {shape: [-1], steps: [bucketize: [1, 2.5e0], multi_hot: 0x3]}",
    'ss: {shape: [-1], default: [!!binary aGk=, "\\u00e9\\n"], steps: [hash: 9], pad: longest}',
    "s: {steps: [lookup: {vocabulary: words.txt, oov_buckets: 2}]}",
    "li: {feature_list: true, shape: [-1]}, ls: {feature_list: true, shape: [-1]}",
    "is: {shape: [-1], pad: {to: 4, multiple: 2, value: -1, truncate: true}}",
    "z: {steps: [inflate, decode_raw: {dtype: int16, shape: [-1, 2]}]}",
    "s: {steps: [decode_tensor: {dtype: float32, shape: [2]}]}, t: {from: s, steps: [decode_wav]}",
    "raw: {steps: [decode_raw: {shape: [4, 4, 3]}, resize: {shorter: 5, method: bicubic, antialias: false},"
    " center_crop: {size: [3, 3]}, random_crop: {size: [4, 4], padding: 1}, random_flip], layout: chw}",
    "png: {steps: [decode_image: {channels: 3, dct: fast}, random_resized_crop: {size: [2, 2],"
    " scale: [0.5, 1], ratio: [0.75, 1.5]}, scale: 0.5], dtype: float16}",
    "is: {shape: [-1], output: false}, a: {concat: [{value: [1, 2]}, is, {tensor: is, fill: 0}]},"
    " b: {from_tensor: a, steps: [slice: [1, null, 2]], pad: {side: left, max: 9, fill_rows: true}}",
    "png: {shape: [-1], steps: [take: {count: 2, start: -1, stride: 2, at: random, edge: zero},"
    " decode_image]}",
    "raw: {pad: {to: [5, longest], max: 9}, steps: [decode_raw: {shape: [rows, -1]}, transpose: [1, 0]]}",
    "raw: {steps: [decode_raw: {shape: sides}, random_crop: {size: [2], axes: [1]}, random_flip: 0,"
    " resize: {size: 3, axes: [1, 2]}, normalize: {mean: [1, 2, 3, 4], axis: 0}, standardize: {axes: [-1]}]}",
    "is: {shape: [2, -1], steps: [bitcast: uint8, reshape: [rows, -1], scale: {by: 2}]}",
    "png: {copies: 2, steps: [decode_image: 3, resize: {longer: 6}, random_rot90,"
    " random_scale_crop: {size: 5, fill: 9},"
    " one_of: {steps: [grayscale, random_rotate: {degrees: 30, chance: 0.5}], weights: [1, 2]}]},"
    " fs: {shape: [-1, 4], pad: 2, follows: {tensor: png, as: boxes, format: xywh, units: pixels}},"
    " raw: {steps: [decode_raw: {shape: sides}], follows: {tensor: png, as: labels, fill: 255}}",
    "png: {pad: longest, steps: [decode_image, random_flip: {axes: [0, 1], chance: 0.9}]},"
    " is: {shape: [-1, 2], follows: {tensor: png, as: points, format: yx, units: pixels, swap: [[0, 1]]}},"
    " a: {from_tensor: png, follows: {tensor: png, as: picture, scale: 1.5}}",
    "png: {layout: chw, steps: [decode_image: 3, center_crop: {size: 5, fill: [1, 2, 3]},"
    " rand_augment: {count: 3}, trivial_augment, color_jitter: {hue: 0.1, contrast: [0, 2]},"
    " solarize: {chance: 0.2}, blur: {sigma: 1}, normalize: {mean: 1, std: 2}, random_erase: {fill: noise}]}",
    "x: {from: [i, s], steps: [cross: 99]}, all: {from: '@bytes'}",
]
VIEWS_SPEC = """version: 1
batch_size: 2
seed: 3
epochs: 2
tensors: &all
  is: {shape: [-1]}
views:
  a: &a {files: [a-*, "**/b"], shuffle: {window: 8}, last_batch: pad, bucket: {by: is, window: 2}}
  b: {<<: *a, split: {range: [0, 1], by: i}, filter: [{tensor: is, min_length: 1, max_length: 9}]}
  c: {tensors: *all, pack: {length: 3}, on_error: skip, max_skipped: 0.5, shuffle: true}
  d: {files: ["{a,b}-{01..03}", c@2], unroll: {tensor: is, stride: 2}, echo: 2}
  e: {pack: {length: {is: 9}, whole: true}}
  f: {bucket: {by: [is], max_values: 9}, tensors: {i: {}}, filter: {tensor: i, in: [7], not_in: 2, min: 0}}
  g: {balance: {by: s, weights: {one: 2}}, rows: 9, tensors: {s: {output: false}}}
  i: {blend: {tensor: raw, labels: i, mixup: 0.8, cutmix: 1, smoothing: 0.1},
      tensors: {raw: {steps: [decode_raw: {shape: [4, 4, 3]}]}, i: {steps: [one_hot: 9]}}}
  h: {mix: [{weights: {d: 1, g: 0.5}, rows: 3}, {weights: {g: 1}, rows: 4}]}
  j: {shuffle: {window: 4, lanes: 2}, pack: 3}
  k: {mix: {j: 1, c: 2}, rows: 6}
"""


def after_each(first_bytes: Iterable[int], bodies: Iterable[bytes]) -> list[bytes]:
    return [bytes([first]) + body for body in bodies for first in first_bytes]


def edit(place: int, data: bytes) -> bytes:
    return struct.pack("<HB", place, len(data) - 1) + data


def framing() -> list[bytes]:
    shard = frame([b"first", b"", example({"x": 1}), bytes(600)])
    members = gzip.compress(shard[:30], mtime=0) + gzip.compress(shard[30:], mtime=0)
    packed = [zlib.compress(shard), zlib.compress(shard, 0), gzip.compress(shard, mtime=0), members]
    packed += [pack(shard) for pack in compressed.FORMS.values()]
    return after_each([0, 3, 7, 15, 19, 35, 63], [shard]) + after_each([0, 48], [*packed, b" <html>"])


def inflater() -> list[bytes]:
    shard = frame([b"first", example({"x": 1}), bytes(600)])
    files = [pack(shard) + pack(shard[:40]) for pack in compressed.FORMS.values()]
    files += [
        compressed.skippable(b"ab") + compressed.zstd(shard, 10),
        compressed.hadoop_snappy(shard, 99, 40),
    ]
    return after_each([0], [*files, b'{"a": [1, 2, 3]}', b"a,b\n1,2\n3,4\n5,6"]) + after_each(
        [1, 2, 3], [shard]
    )


def tensor_proto() -> Iterator[bytes]:
    shape = field(2, field(2, b"\x08\x02") + field(2, b"\x08\x03"))
    floats, integers = struct.pack("<6f", *range(6)), b"".join(varint(i - 1) for i in range(6))
    bodies = [(1, field(4, floats)), (1, field(5, floats)), (1, b"\x2d" + floats[4:8])]
    bodies += [(2, field(6, floats * 2)), (3, field(7, integers)), (9, field(10, integers))]
    bodies += [(10, field(11, bytes(6))), (19, field(13, bytes(6))), (4, b"\x38\x05\x38\x06")]
    for dtype, body in bodies:
        yield from after_each(range(3), [bytes([8, dtype]) + shape + body])


def wav() -> list[bytes]:
    forms = [(1, 8, 1, False), (2, 16, 1, False), (2, 24, 1, True), (1, 32, 3, False), (1, 64, 3, True)]
    return after_each(range(3), [media.wav(bytes(range(48)), *form) for form in forms])


def jpeg() -> list[bytes]:
    color = Image.fromarray(media.noise(17, 35, 3))
    files = [media.encode(color.convert("L"), "JPEG", optimize=True)]
    for subsampling in range(3):
        files.append(media.encode(color, "JPEG", subsampling=subsampling, optimize=subsampling > 0))
        files.append(media.encode(color, "JPEG", subsampling=subsampling, restart_marker_blocks=2))
    made = [
        bytes([origin] * 9) + edit(700, b"\xff") for origin in range(256) if origin % 4 and origin % 128 < 32
    ]
    return [bytes(9) + file for file in files] + made


def picture() -> list[bytes]:
    color = Image.fromarray(media.noise(9, 18, 3))
    files = [media.encode(color.convert(mode)) for mode in ("1", "LA", "RGB")]
    files += [media.encode(color.quantize(4)), media.raw_png(media.noise(4, 5, 4).astype("uint16"), True)]
    files += [media.encode(color.convert(mode), "JPEG", optimize=True) for mode in ("L", "RGB", "CMYK")]
    files += [media.encode(color, "JPEG", progressive=True)]
    files += [media.encode(color, "WEBP", lossless=lossless) for lossless in (False, True)]
    newer = [*formats.bmps().values(), *formats.gifs().values(), *formats.tiffs().values()]
    newer += [
        formats.tiff(media.noise(3, 4, 5).astype(kind), planarconfig="contig", photometric="minisblack")
        for kind in ("int16", "float32")
    ]
    newer += [formats.tiff(media.noise(3, 4, 3).astype("uint16"))]
    return after_each(range(7), files) + [bytes([i % 7]) + file for i, file in enumerate(newer)]


def sound() -> list[bytes]:
    files = [*formats.lossless_sounds(40).values(), *formats.lossy_sounds(400).values()]
    files += [formats.without_length(formats.sound(formats.tone(40))), b"ID3\4\0\0\0\0\0\1\0" + files[-1]]
    return after_each(range(3), files)


def content() -> list[bytes]:
    starts = [
        b"<?xml ?><svg",
        b"P6 1 1\n",
        b"\x78\x9c",
        b"\0\0\1\0\1\0  \0\0",
        b"\xff\xf1\x50\x80\0\xff\xfc" * 3,
    ]
    return starts + [seed[1:400] for seed in (*sound()[::3], *picture()[::7], *tensor_proto())]


def spec() -> list[bytes]:
    texts = [VIEWS_SPEC, *(f"version: 1\ntensors: {{{tensors}}}\n" for tensors in TENSORS)]
    return [text.encode() + THEN + RECORD for text in texts]


def batch() -> list[bytes]:
    deferred = {"dtype": "bfloat16", "layout": "chw", "scale": [0.5], "mean": [1, 2], "std": [2, 2]}
    traits = {"é": {"kind": "picture", "layout": "hwc", "deferred": deferred}, "s": {"kind": "string"}}
    follows = {"tensor": "é", "as": "boxes", "format": "xywh", "units": "pixels", "fill": 2}
    traits["s.offsets"] = {"kind": "numbers", "copies": 1, "follows": follows}
    metadata = {"format": "feedfs-1", "epoch": "0", "batch": "1", "rows": "1", "tensors": json.dumps(traits)}
    tensors = {
        "s.offsets": {"dtype": "I64", "shape": [2], "data_offsets": [0, 16]},
        "s": {"dtype": "U8", "shape": [0], "data_offsets": [16, 16]},
        "é": {"dtype": "U8", "shape": [1, 2, 1, 2], "data_offsets": [16, 20]},
    }
    header = json.dumps({"__metadata__": metadata, **tensors}, separators=(",", ":")).encode().ljust(768)
    return [header + THEN + bytes(20), struct.pack("<Q", len(header)) + header + bytes(20)]


def handoff() -> list[bytes]:
    asks = struct.pack("<5Q2I", 1, 0, 0, 1, 0, 4, 2) + struct.pack("<5Q2I", 5, 1, 8, 2, 9, 16, 5)
    views = [b"a", b"b@batch_size=3,seed=1", b""]
    return after_each([0, 1, 2, 4], [struct.pack("<2I", 1, 0) + view + THEN + asks for view in views])


def store() -> list[bytes]:
    listing = (
        b'<?xml version="1.0"?><ListBucketResult><IsTruncated>true</IsTruncated><Contents><Key>a+%C3%A9</Key>'
        b"<Size>12</Size><ETag>&quot;1&quot;</ETag><Generation>7</Generation></Contents>"
        b"<NextContinuationToken>t</NextContinuationToken><EncodingType>url</EncodingType></ListBucketResult>"
    )
    refusal = b"<Error><Code>SlowDown</Code><Region>r</Region></Error>"
    head = b'HTTP/1.1 206 OK\r\nContent-Range: bytes 0-9/20\r\nETag: W/"1"\r\nLast-Modified: 1 Jan 2024\r\n'
    keys = b'{"AccessKeyId": "a", "SecretAccessKey": "s", "Expiration": "2030-01-01T00:00:00.5+01:00"}'
    return [b"\0" + listing, b"\0" + refusal, b"\1" + head, b"\2" + keys, b"\2ya29.token\n"]


SEEDS: dict[str, Callable[[], Iterable[bytes]]] = {
    "batch": batch,
    "content": content,
    "example": lambda: after_each(range(VIEWS), [RECORD, RECORD + THEN + example(CONTEXT)]),
    "framing": framing,
    "handoff": handoff,
    "index": lambda: after_each(range(16), [edit(72, b"\x0b"), edit(160, bytes(8)) + THEN + edit(30, b"x")]),
    "inflater": inflater,
    "jpeg": jpeg,
    "picture": picture,
    "sample": lambda: after_each(range(VIEWS), [RECORD + THEN + b"\0" + edit(0, b"\x02")]),
    "segment": lambda: after_each(range(16), [edit(20, b"\x01"), edit(300, b"\x01") + THEN + edit(20, b"x")]),
    "sound": sound,
    "spec": spec,
    "store": store,
    "tensor_proto": tensor_proto,
    "wav": wav,
}
