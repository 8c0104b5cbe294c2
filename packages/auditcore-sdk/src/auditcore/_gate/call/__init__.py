"""One guarded call. `pipeline` has its order."""
