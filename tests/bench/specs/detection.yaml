version: 1
batch_size: 16
shuffle: true
tensors:
  image:
    from: image/encoded
    layout: chw
    steps:
      - decode_image: {channels: 3}
      - random_flip
      - random_scale_crop: {size: 1024, scale: [0.1, 2], fill: 114}
  boxes:
    from: [xmin, ymin, xmax, ymax]
    shape: [-1]
    pad: 100
    follows: {tensor: image, as: boxes, format: xyxy}
  classes: {shape: [-1], pad: 100}
