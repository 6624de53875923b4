# For the records that make_toys.py writes.
version: 1
batch_size: 8
tensors:
  image:
    copies: 5
    steps:
      - decode_image: {channels: 3}
      - random_flip
      - random_rotate: {degrees: 20, fill: 114}
      - random_scale_crop: {size: 180, scale: [0.8, 1.6], fill: 114}
  mask:
    steps: [decode_image]
    follows: {tensor: image, as: labels, fill: 255}
  boxes:
    shape: [-1, 4]
    follows: {tensor: image, as: boxes, format: xyxy, units: pixels}
  corners:
    shape: [4, 2]
    follows: {tensor: image, as: points, format: xy, units: pixels}
