"""The formats of station files. Each parser gives `Record`s, and `files.read_records` picks the parser."""
