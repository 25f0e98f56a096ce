"""Puts the typed results of the analyses into sentences. The terminal, the JSON and the viewer share them."""
