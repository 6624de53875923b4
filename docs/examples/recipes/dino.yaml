# DINO: two large crops of each picture and eight small ones, from one decoding.
version: 1
batch_size: 64

x-steps:
  - &large {random_resized_crop: {size: 224, scale: [0.4, 1], method: bicubic}}
  - &small {random_resized_crop: {size: 96, scale: [0.05, 0.4], method: bicubic}}
  - &jitter {color_jitter: {chance: 0.8, brightness: 0.4, contrast: 0.4, saturation: 0.2, hue: 0.1}}
  - &grey {grayscale: {chance: 0.2}}
  - &normalize {normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}}

tensors:
  picture: {from: image/encoded, steps: [decode_image: {channels: 3}], output: false}
  global_1:
    from_tensor: picture
    steps: [*large, random_flip, *jitter, *grey, blur: {sigma: [0.1, 2]}, *normalize]
    layout: chw
  global_2:
    from_tensor: picture
    steps:
      - *large
      - random_flip
      - *jitter
      - *grey
      - blur: {chance: 0.1, sigma: [0.1, 2]}
      - solarize: {chance: 0.2, threshold: 128}
      - *normalize
    layout: chw
  local:
    from_tensor: picture
    copies: 8
    steps: [*small, random_flip, *jitter, *grey, blur: {chance: 0.5, sigma: [0.1, 2]}, *normalize]
    layout: chw

views:
  train: {files: train-*, shuffle: true, last_batch: drop}
