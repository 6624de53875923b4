# Pre-training on raw text. A record is a document, as a string in `text`.
version: 1
batch_size: 8

tensors:
  # A SentencePiece model beside this file, in which 1 is BOS and 2 is EOS.
  tokens: {from: text, steps: [tokenize: tokenizer.model], output: false}
  input_ids: {concat: [{value: 1}, tokens]}
  targets: {concat: [tokens, {value: 2}]}

views:
  train:
    filter: [{tensor: tokens, min_length: 32, max_length: 100_000}]
    shuffle: true
    pack: 2048
    last_batch: drop
