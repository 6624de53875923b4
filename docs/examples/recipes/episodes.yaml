# Robot episodes, as TFDS writes RLDS. A record is an episode, and a row is one of its steps.
version: 1
batch_size: 256
last_batch: drop

x-image: &image
  shape: [-1] # one encoded picture for each step
  steps:
    - take: {start: -1, count: 2} # the frame before and this one; no other is decoded
    - decode_image: {channels: 3}
    - random_resized_crop: {size: 224, scale: [0.8, 1], ratio: [0.9, 1.1]}
x-action: &action
  shape: [-1, 7]
  steps: [take: {count: 16, edge: zero}] # this action and the next 15

views:
  # Each data set has its own names for the features.
  kitchen:
    files: kitchen/*/*-train.tfrecord-*
    shuffle: true
    unroll: action
    tensors:
      image: {<<: *image, from: steps/observation/image}
      action: {<<: *action, from: steps/action}
  tabletop:
    files: tabletop/*/*-train.tfrecord-*
    shuffle: true
    unroll: action
    tensors:
      image: {<<: *image, from: steps/observation/front_rgb}
      action: {<<: *action, from: steps/action}
  train: {mix: {kitchen: 0.7, tabletop: 0.3}, rows: 1_000_000}
