"""Two PyTorch implementations of the paper's CIFAR epoch, as timing baselines for s3-jax."""
