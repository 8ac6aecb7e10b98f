"""Other forms of matrix products and of recurrent layers."""
