"""The types of fields, messages and calls: how they are declared, checked and encoded."""
