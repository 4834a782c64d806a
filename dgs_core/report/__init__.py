"""A run or a study as one HTML file that works offline."""
