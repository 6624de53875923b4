version: 1
batch_size: 256
shuffle: true
epochs: 2
tensors:
  tipped: {dtype: int32}
  trip:
    from: [km, fare]
    steps:
      - normalize: {mean: [6.5, 15.7], std: [3.5, 6.3]}
  zones: {shape: [-1], pad: longest, dtype: int32}
