"""The one place where a verdict is made. It starts no process and reads no file: all that it knows
is in its arguments, and what the references say is asked of `Expectations` only when needed."""
