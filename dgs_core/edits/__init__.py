"""Free edits: children made from their parents' code alone, with no call of a generator."""
