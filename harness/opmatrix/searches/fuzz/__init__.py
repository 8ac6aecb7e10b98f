"""`opmatrix fuzz`: hunts for faults with generated graphs."""
