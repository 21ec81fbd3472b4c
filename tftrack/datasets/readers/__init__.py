"""One module per layout. Each lists a `DatasetSpec`'s entries cheaply; they are read only to build the index."""
