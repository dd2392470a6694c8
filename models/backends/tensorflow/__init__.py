"""The default backend, which alone trains on several nodes and exports."""
