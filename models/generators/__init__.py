"""One module for each generator; `base.Generator` says what they must offer."""
