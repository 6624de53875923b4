version: 1
batch_size: 64
shuffle: true
tensors:
  label: {from: image/class/label}
  image:
    from: image/encoded
    steps:
      - decode_image: {channels: 3}
      - random_resized_crop: {size: [224, 224]}
      - random_flip
      - normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
