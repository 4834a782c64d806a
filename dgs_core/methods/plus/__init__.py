"""`dgs-plus`: DGS with free edits, early stops, and surrogates that aim at improvement."""
