version: 1
batch_size: 128
tensors:
  label: {}
  image:
    steps:
      - decode_raw: {dtype: uint8, shape: [28, 28]}
      - normalize: {mean: 72.9, std: 90.0}
views:
  train: {files: train-*, shuffle: true, last_batch: drop}
  test: {files: test-*, last_batch: pad}
