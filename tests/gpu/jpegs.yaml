# For the shard of `make_sample jpegs`: pictures of every size up to 120 by 400 and every style, and some PNGs.
version: 1
batch_size: 125
shuffle: true
tensors:
  id: {dtype: int32}
views:
  training:
    tensors:
      image:
        from: jpeg
        steps:
          - decode_image: {channels: 3}
          - random_resized_crop: {size: [24, 28]}
          - random_flip
          - normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
        layout: chw
        dtype: bfloat16
  varied:
    batch_size: 37
    last_batch: pad
    tensors:
      tensorflow:
        from: jpeg
        steps:
          - decode_image: {channels: 3, dct: fast}
          - random_flip
          - random_resized_crop: {size: [17, 9], antialias: false, method: bicubic}
          - scale: 0.5
      validation:
        from: jpeg
        steps: [decode_image: {channels: 3}, resize: {shorter: 20, method: bicubic}, center_crop: {size: [16, 18]}]
        layout: chw
      luma:
        from: jpeg
        steps:
          - decode_image: {channels: 1, dct: fast}
          - random_flip
          - resize: {size: [13, 21], method: nearest}
          - random_flip
          - random_crop: {size: [9, 14]}
      grey:
        from: jpeg
        steps: [decode_image: {channels: 1}, random_resized_crop: {size: [11, 40], method: nearest, antialias: false}]
        dtype: float16
      alpha:
        from: jpeg
        steps: [decode_image: {channels: 4}, random_flip, center_crop: {size: [33, 35]}, random_crop: {size: [19, 20]}]
      jitter:
        from: jpeg
        steps: [decode_image: {channels: 3}, random_flip, random_scale_crop: {size: [14, 22], scale: [0.8, 4], fill: 114}]
      letterbox:
        from: jpeg
        steps: [decode_image: {channels: 3}, resize: {longer: 30}, center_crop: {size: [12, 16], fill: [1, 2, 3]}]
  followed:
    batch_size: 37
    last_batch: pad
    tensors:
      image:
        from: jpeg
        steps: [decode_image: {channels: 3}, random_resized_crop: {size: [12, 14]}, random_flip, scale: 0.5]
        layout: chw
      twin:
        from: jpeg
        steps: [decode_image: {channels: 3}]
        follows: {tensor: image, as: picture}
        dtype: float16
      mask:
        from: jpeg
        steps: [decode_image: {channels: 1}]
        follows: {tensor: image, as: labels}
      boxes:
        shape: [-1, 4]
        follows: {tensor: image, as: boxes, format: xywh, units: pixels}
  refused:
    tensors:
      twice:
        from: jpeg
        steps: [decode_image: {channels: 3}, resize: {size: [9, 9]}, random_resized_crop: {size: [4, 4]}, scale: 2]
