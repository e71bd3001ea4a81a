"""The exchange of inputs, rollback, spectators and desync reports."""
