# For the shard that make_sample.c writes: 4,000 records with id, row (100 * id and up), tokens and png.
version: 1
tensors:
  id: {dtype: int32}
views:
  fixed:
    batch_size: 4
    tensors:
      row: {shape: [100]}
  ragged:
    batch_size: 8
    tensors:
      tokens: {shape: [-1], dtype: int32}
  pictures:
    batch_size: 37
    last_batch: pad
    tensors:
      float32_chw:
        from: png
        steps:
          - decode_image: {channels: 3}
          - center_crop: {size: [9, 13]}
          - normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
        layout: chw
      bfloat16_chw:
        from: png
        steps:
          - decode_image: {channels: 3}
          - random_crop: {size: [7, 5]}
          - random_flip
          - scale: 0.00392156862745098
          - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
        layout: chw
        dtype: bfloat16
      float16_hwc:
        from: png
        steps:
          - decode_image: {channels: 3}
          - resize: {size: [35, 33]}
          - scale: [0.0000001, -1.001, 300]  # subnormal, negative and infinite results
        dtype: float16
      grey:
        from: png
        steps:
          - decode_image: {channels: 1}
          - center_crop: {size: [8, 8]}
          - normalize: {mean: 127, std: 3}
        layout: chw
  augmented:
    batch_size: 37
    last_batch: pad
    tensors:
      global:
        from: png
        copies: 2
        steps:
          - decode_image: {channels: 3}
          - random_scale_crop: {size: [11, 8], scale: [0.5, 2], fill: 114}
          - color_jitter: {brightness: 0.4, contrast: 0.4, saturation: 0.2, hue: 0.1, chance: 0.8}
          - grayscale: {chance: 0.2}
          - blur: {sigma: [0.1, 2], size: 3, chance: 0.5}
          - solarize: {threshold: 128, chance: 0.2}
          - rand_augment
          - random_erase: {fill: noise}
          - scale: 0.00392156862745098
          - normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
        layout: chw
        dtype: bfloat16
      local:
        from: png
        copies: 3
        steps:
          - decode_image: {channels: 3}
          - random_resized_crop: {size: [5, 7]}
          - random_flip
          - normalize: {mean: 127, std: 3}
  large:
    batch_size: 64
    shuffle: true
    tensors:
      image:
        from: png
        steps:
          - decode_image: {channels: 3}
          - resize: {size: [224, 224]}
          - normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
        layout: chw
        dtype: bfloat16
