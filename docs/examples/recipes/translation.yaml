# Translation. A record has the token ids of a `source` and of its `target`. 0 is padding, 1 BOS and 2 EOS.
version: 1
shuffle: true
filter:
  - {tensor: encoder_ids, max_length: 256}
  - {tensor: labels, max_length: 256}

tensors:
  source: {shape: [-1], output: false}
  target: {shape: [-1], output: false}
  encoder_ids: &encoder_ids {concat: [source, {value: 2}]}
  decoder_ids: &decoder_ids {concat: [{value: 1}, target]}
  labels: {concat: [target, {value: 2}], pad: {value: -100}}

views:
  # Several pairs to a row, and one shape for every batch.
  packed:
    batch_size: 64
    last_batch: drop
    pack: {length: {encoder_ids: 256, decoder_ids: 256, labels: 256}, whole: true}
  # One pair to a row, and as many rows of like length as make 16,384 tokens on each side.
  bucketed:
    batch_size: 1024
    bucket: {by: [encoder_ids, labels], max_values: 16_384}
    tensors:
      encoder_ids: {<<: *encoder_ids, pad: longest}
      decoder_ids: {<<: *decoder_ids, pad: longest}
