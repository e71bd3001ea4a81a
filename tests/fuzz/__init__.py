"""Coverage-guided fuzzing of all that replicast parses. docs/testing.md gives the method."""
