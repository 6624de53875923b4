# Video classification. A record is a SequenceExample with a `label`, and a JPEG for each frame.
version: 1
batch_size: 16
tensors:
  label: {from: clip/label/index}

# For an Example with a list of JPEGs, write `shape: [-1]` in place of `feature_list`.
x-frames: &frames {from: image/encoded, feature_list: true}

views:
  train:
    files: train
    shuffle: true
    last_batch: drop
    tensors:
      video:
        <<: *frames
        steps:
          - take: {count: 16, stride: 4, at: random} # only these frames are decoded
          - decode_image: {channels: 3}
          - random_resized_crop: {size: 224, scale: [0.3, 1]} # one crop and one flip for all of them
          - random_flip
  test:
    files: test
    tensors:
      video:
        <<: *frames
        steps:
          - take: {count: 16, stride: 4, at: center} # or {count: 16, at: spread} for the whole video
          - decode_image: {channels: 3}
          - resize: {shorter: 256}
          - center_crop: 224
