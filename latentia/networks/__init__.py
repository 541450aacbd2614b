"""The parts that every neural family is built from. All randomness comes from a generator that the caller owns."""
