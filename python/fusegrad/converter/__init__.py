"""`fusegrad convert`. All that it reads is written, or is listed with the way to get it."""
