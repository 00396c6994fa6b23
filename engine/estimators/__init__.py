"""One public call a file, with its result, its text and its plot."""
