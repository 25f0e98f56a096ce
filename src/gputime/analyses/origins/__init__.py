"""Which part of the program the GPU's time goes to: by layer, operator, line, phase or kind."""
