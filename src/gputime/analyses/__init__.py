"""One module for each question. They return data and never print."""
