"""Training and evaluating models for PHNetSegment."""
