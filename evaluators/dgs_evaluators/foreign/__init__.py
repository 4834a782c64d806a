"""Tasks written for other tools. Their code never runs in this process."""
