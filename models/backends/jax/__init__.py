"""The JAX backend. It imports no TensorFlow."""
