# Click prediction. A record is an impression, and any feature but `clicked` may be missing.
version: 1
batch_size: 8192

tensors:
  clicked: {}
  dense:
    from: [price, age_days, past_clicks]
    default: 0
    steps: [clip: [0, .inf], log1p]
  # Each sparse feature is a list of ids, of any length: a missing one is an empty bag.
  user: {shape: [-1], steps: [hash: 10_000_000]}
  item: {shape: [-1], steps: [hash: 1_000_000]}
  history: {shape: [-1], steps: [slice: [-50, null], hash: 1_000_000]} # the latest 50 items
  country_x_tags: {from: [country, tags], shape: [-1], steps: [cross: 100_000]}

views:
  train:
    files: train
    shuffle: true
    # Three negatives for each click. Later epochs go on to the negatives that were left out.
    balance: {by: clicked, weights: {0: 3, 1: 1}}
    rows: 100_000_000
    last_batch: drop
  test: {files: test} # at the true rate of clicks
