"""The steps of a long run: keeping a summary of the old ones, and finding when their time changed."""
