"""One state, one step and one loop, which a selector and an objective specialize."""
