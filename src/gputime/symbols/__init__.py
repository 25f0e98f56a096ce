"""From what a binary calls things to what people call them."""
