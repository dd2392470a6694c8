"""Varied clips, made from footage and from generated scenes: to pre-train on, and to rehearse in fine-tuning."""
