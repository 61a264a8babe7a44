"""The DVC stages. Each reads params, calls the library and writes its artifacts."""
