# Fine-tuning. A record has the token ids of a `prompt` and of its `response`. 1 is BOS and 2 is EOS.
version: 1
batch_size: 4
pack: {length: 4096, whole: true}
filter: [{tensor: input_ids, max_length: 4096}] # a response that was cut would lack its EOS

tensors:
  prompt: {shape: [-1], output: false}
  response: {shape: [-1], output: false}
  input_ids: {concat: [{value: 1}, prompt, response, {value: 2}]}
  # In line with input_ids, as Hugging Face's models expect. The loss ignores -100.
  labels:
    concat: [{value: -100}, {tensor: prompt, fill: -100}, response, {value: 2}]
    pad: {value: -100, fill_rows: true}

views:
  train: {split: [0, 0.98], shuffle: true, last_batch: drop}
  validation: {split: [0.98, 1], last_batch: pad}
