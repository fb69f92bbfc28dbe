# Any other setting goes to Lightning's Trainer, as gradient_clip_val or logger do.
accelerator: auto  # a CUDA GPU where there is one
workers: null  # runs at a time; null: one for each GPU, or for each core

# A run ends at the first of these three limits that it reaches. If none is set, model.default_epochs applies.
steps: null
epochs: null  # rounds through the pool of aug.n_images, or through the training set
max_time: null  # for each run, such as 90s or 20m; turned into steps once for the study

cuda_graphs: false  # true: on a GPU, a small step is replayed as one graph, and many runs share the card
precision: null  # 32-true, bf16-mixed or 16-mixed; null: mixed on a GPU
micro_batch: null  # most images in one forward pass; larger batches use gradient accumulation; null: as memory allows
