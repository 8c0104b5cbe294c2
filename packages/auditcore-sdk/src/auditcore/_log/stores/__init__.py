"""Where events are kept, and the locks that go with each place."""
