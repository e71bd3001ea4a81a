"""A token bucket, which limits the rate of something but allows short bursts."""


class TokenBucket:
    """Gains `rate` tokens a second, and holds at most `burst` of them. It starts full."""

    __slots__ = ("_burst", "_rate", "refilled_at", "tokens")

    def __init__(self, rate: float, burst: float, now: float) -> None:
        self._rate = rate
        self.tokens = self._burst = burst  # negative while the bucket is in debt
        self.refilled_at = now

    def refill(self, now: float) -> None:
        """Add the tokens that have been earned since the last refill."""
        self.tokens = min(self.tokens + (now - self.refilled_at) * self._rate, self._burst)
        self.refilled_at = now

    def take(self, amount: float, now: float) -> bool:
        """Refill, then remove `amount` tokens if there are that many. Return whether there were."""
        self.refill(now)
        if self.tokens < amount:
            return False
        self.tokens -= amount
        return True

    def spend(self, amount: float) -> None:
        """Remove tokens for work that is already done, even if that puts the bucket in debt."""
        self.tokens -= amount
