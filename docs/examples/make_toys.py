"""Draws a few pictures with boxes, a mask and points, and writes them as TFRecords with a spec.

usage: make_toys.py DATA
"""

import base64
import json
import random
import shutil
import subprocess
import sys
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageDraw

WIDTH, HEIGHT = 240, 180
BALL, KITE = 1, 2


def as_png(picture: Image.Image) -> dict[str, str]:
    picture.save(file := BytesIO(), "PNG")
    return {"base64": base64.b64encode(file.getvalue()).decode()}


def record(rng: random.Random) -> str:
    image, mask = Image.new("RGB", (WIDTH, HEIGHT), "lightblue"), Image.new("L", (WIDTH, HEIGHT))
    paint, label = ImageDraw.Draw(image), ImageDraw.Draw(mask)
    paint.rectangle([0, 135, WIDTH, HEIGHT], "tan")

    x, y, size = rng.randint(25, 65), rng.randint(95, 115), rng.randint(36, 52)
    ball = [x, y, x + size, y + size]
    paint.ellipse(ball, "white")
    label.ellipse(ball, BALL)

    x, y = rng.randint(150, 190), rng.randint(40, 60)
    corners = [(x, y - 26), (x + 28, y), (x, y + 56), (x - 28, y)]
    paint.line([corners[2], (x + 12, HEIGHT - 20)], "black")
    paint.polygon(corners, "white")
    label.polygon(corners, KITE)

    boxes = [*ball, x - 28, y - 26, x + 28, y + 56]
    points = [number for corner in corners for number in corner]
    return json.dumps({"image": as_png(image), "mask": as_png(mask), "boxes": boxes, "corners": points})


data = Path(sys.argv[1])
data.mkdir(parents=True, exist_ok=True)
lines = "\n".join(record(random.Random(number)) for number in range(8))
subprocess.run(["feedfs", "write", str(data / "toys.tfrecord")], input=lines, text=True, check=True)
shutil.copy(Path(__file__).with_name("toys.yaml"), data / "feedfs.yaml")
