"""A live web page about one node. The page sends queries, and the node's own thread answers."""
