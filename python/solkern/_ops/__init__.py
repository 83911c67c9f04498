"""One file for each op of torch.ops.solkern: its schema, its outputs and its public functions."""
