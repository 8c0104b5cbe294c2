"""CEL expressions, with one kind of number and a place for what is not known."""
