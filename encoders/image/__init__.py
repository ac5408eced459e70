"""Reading pictures: their writing and their pixels."""
