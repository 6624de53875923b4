version: 1
batch_size: 32
shuffle: true
tensors:
  first:
    from: image/encoded
    layout: chw
    steps:
      - &decode {decode_image: {channels: 3}}
      - &large {random_resized_crop: {size: 224, scale: [0.4, 1], method: bicubic}}
      - random_flip
      - &jitter {color_jitter: {brightness: 0.4, contrast: 0.4, saturation: 0.2, hue: 0.1, chance: 0.8}}
      - &grey {grayscale: {chance: 0.2}}
      - blur
      - &normalize {normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}}
  second:
    from: image/encoded
    layout: chw
    steps: [*decode, *large, random_flip, *jitter, *grey, blur: {chance: 0.1}, solarize: {chance: 0.2}, *normalize]
  local:
    from: image/encoded
    layout: chw
    copies: 8
    steps:
      - *decode
      - random_resized_crop: {size: 96, scale: [0.05, 0.4], method: bicubic}
      - random_flip
      - *jitter
      - *grey
      - blur: {chance: 0.5}
      - *normalize
