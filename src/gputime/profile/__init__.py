"""The tables, and the folder format that stores them."""
