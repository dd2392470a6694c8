"""One module for each entry of `foreframe.data.FORMATS`."""
