"""From a format's sequences to batches of clips: splits, windows, framing and augmentation."""
