"""The standard baselines, as plain Keras models. At --g_filter_size=8 they have the sizes of OpenSTL's Moving MNIST."""
