"""Types that differ between two builds: how they are compared, and how values are converted."""
