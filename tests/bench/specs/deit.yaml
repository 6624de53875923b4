version: 1
batch_size: 64
shuffle: true
blend: {tensor: image, labels: label, mixup: 0.8, cutmix: 1, smoothing: 0.1}
tensors:
  label: {from: image/class/label, steps: [one_hot: 1000]}
  image:
    from: image/encoded
    layout: chw
    steps:
      - decode_image: {channels: 3}
      - random_resized_crop: {size: 224, method: bicubic}
      - random_flip
      - rand_augment: {count: 2, magnitude: 9, std: 0.5, method: bicubic, fill: [124, 116, 104]}
      - normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
      - random_erase: {chance: 0.25, fill: noise}
