"""What outlives a host, and the traffic that bypasses it."""
