"""Coverage-guided fuzzing of all that replicast parses. docs/verification.md gives the method."""
