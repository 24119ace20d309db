"""Rules over the source trees."""
