# Detection with large-scale jitter, on records of TensorFlow's Object Detection API.
version: 1
batch_size: 2

x-normalize: &normalize
  normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}

tensors:
  boxes:
    from: [image/object/bbox/xmin, image/object/bbox/ymin, image/object/bbox/xmax, image/object/bbox/ymax]
    shape: [-1]
    follows: {tensor: image, as: boxes, format: xyxy, units: fraction}
    pad: longest
  labels: {from: image/object/class/label, shape: [-1], pad: {value: -1, fill_rows: true}}
  masks: # leave it out if you have only boxes
    from: image/object/mask
    shape: [-1]
    steps: [decode_image: {palette: indices}]
    follows: {tensor: image, as: labels}
    pad: longest

views:
  train:
    files: train-*
    shuffle: true
    last_batch: drop
    tensors:
      image:
        from: image/encoded
        steps:
          - decode_image: {channels: 3}
          - random_flip
          - random_scale_crop: {size: 1024, scale: [0.1, 2], fill: [124, 116, 104]}
          - *normalize
        layout: chw
  validation:
    files: validation-*
    last_batch: pad
    tensors:
      image:
        from: image/encoded
        steps:
          - decode_image: {channels: 3}
          - resize: {longer: 1024}
          - center_crop: {size: 1024, fill: [124, 116, 104]}
          - *normalize
        layout: chw
