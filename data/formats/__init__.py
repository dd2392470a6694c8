"""One module for each entry of `data.FORMATS`."""
