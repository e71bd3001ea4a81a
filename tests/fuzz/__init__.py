"""Coverage-guided fuzzing of all that replicast parses. CONTRIBUTING.md gives the method."""
