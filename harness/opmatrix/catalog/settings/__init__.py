"""The flags, and the files and keywords that say the same."""
