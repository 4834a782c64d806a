"""The checks of `dgs doctor`."""
