"""Other forms of convolutions, pools and resizing."""
