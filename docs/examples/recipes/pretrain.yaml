# Pre-training. A record is a document, with its token ids in `tokens`. 1 is BOS and 2 is EOS.
version: 1
batch_size: 8
last_batch: drop

x-documents: &documents
  shuffle: true
  pack: 2048
  tensors:
    tokens: {shape: [-1], output: false}
    # Shifted within each document, so that no target belongs to the next one.
    input_ids: {concat: [{value: 1}, tokens]}
    targets: {concat: [tokens, {value: 2}]}

views:
  web: {<<: *documents, files: web}
  code: {<<: *documents, files: code}
  books: {<<: *documents, files: books}
  train:
    # Packed rows are all one length, so these are shares of the tokens: 20 billion in all.
    mix:
      - {weights: {web: 0.8, code: 0.15, books: 0.05}, rows: 9_000_000}
      - {weights: {web: 0.3, code: 0.4, books: 0.3}, rows: 1_000_000}
