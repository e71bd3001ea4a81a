"""Client connections and failover."""
