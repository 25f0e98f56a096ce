"""One module for each way of presenting results."""
