"""How long the program would take if some of it were faster."""
