"""What running code can find out about the call, the graph and the node around it."""
