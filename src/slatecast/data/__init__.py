"""From files and frames to checked batches of requests. All validation of input is here."""
