"""The DVC stages. Each reads params, calls the library and writes its artifacts."""

from vocal.support.startup import limit_garbage_collection

limit_garbage_collection()  # here, since a stage imports the library before its `main` runs
