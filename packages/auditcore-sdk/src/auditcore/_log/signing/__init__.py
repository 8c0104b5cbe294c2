"""Keys, the shared secret, and whose signatures are believed."""
