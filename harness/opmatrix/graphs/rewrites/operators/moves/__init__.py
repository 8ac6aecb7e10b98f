"""Other forms of operators that only move or pick values."""
