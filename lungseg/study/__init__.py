"""One CT with all that was found in it or entered about it, shared by Python, the commands and the panels."""
