"""The page that `gputime view` writes or serves."""
