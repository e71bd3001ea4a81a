"""A host's work for each input: decoding, queueing, running it and reporting the result."""
