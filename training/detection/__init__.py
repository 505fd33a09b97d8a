"""Training the detector on a few whole scans, into which many real nodules are blended."""
