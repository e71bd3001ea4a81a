"""Field storage, quantization and history."""
