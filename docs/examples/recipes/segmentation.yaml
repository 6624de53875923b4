# Semantic segmentation, on DeepLab's records.
version: 1
batch_size: 16

x-normalize: &normalize
  normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}

tensors:
  mask:
    from: image/segmentation/class/encoded
    steps: [decode_image: {palette: indices}]
    follows: {tensor: image, as: labels, fill: 255}

views:
  train:
    files: train-*
    shuffle: true
    last_batch: drop
    tensors:
      image:
        from: image/encoded
        steps:
          - decode_image: {channels: 3}
          - random_flip
          - random_scale_crop: {size: 512, scale: [0.5, 2], fill: [124, 116, 104]}
          - *normalize
        layout: chw
  validation:
    files: validation-*
    last_batch: pad
    tensors:
      image:
        from: image/encoded
        steps:
          - decode_image: {channels: 3}
          - resize: {longer: 512}
          - center_crop: {size: 512, fill: [124, 116, 104]}
          - *normalize
        layout: chw
