"""What more than one search needs: trying parts of a model, and finding the nodes at fault."""
