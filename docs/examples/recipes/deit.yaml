# DeiT on ImageNet's TFRecords, whose labels run from 1 to 1000.
version: 1
batch_size: 256

x-normalize: &normalize
  normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}

views:
  train:
    files: train-*
    shuffle: true
    last_batch: drop
    echo: 3 # repeated augmentation
    blend: {tensor: image, labels: [label], mixup: 0.8, cutmix: 1.0, smoothing: 0.1}
    tensors:
      label: {from: image/class/label, steps: [add: -1, one_hot: 1000]}
      image:
        from: image/encoded
        steps:
          - decode_image: {channels: 3}
          - random_resized_crop: {size: 224, method: bicubic}
          - random_flip
          - rand_augment: {count: 2, magnitude: 9, std: 0.5, fill: [124, 116, 104], method: bicubic}
          - *normalize
          - random_erase: {chance: 0.25, fill: noise}
        layout: chw
  validation:
    files: validation-*
    last_batch: pad
    tensors:
      label: {from: image/class/label, steps: [add: -1]}
      image:
        from: image/encoded
        steps:
          - decode_image: {channels: 3}
          - resize: {shorter: 256, method: bicubic}
          - center_crop: 224
          - *normalize
        layout: chw
