"""Running code for a sync or an async caller, under locks."""
