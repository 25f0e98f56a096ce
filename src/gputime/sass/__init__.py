"""What a kernel's machine code says: its source lines, what each instruction waits for, and what its threads do."""
