"""The answers to the report's questions, a folder for each. They are typed data, with no sentences."""
