"""Reading and caching kinds of file that several formats share."""
