"""Reference implementations that share no code with s3_jax."""
