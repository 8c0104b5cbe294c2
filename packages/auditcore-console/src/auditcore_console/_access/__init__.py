"""Who is asking, and whether the request may reach a page at all."""
