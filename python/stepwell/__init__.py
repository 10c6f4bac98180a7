"""Python adapters for Stepwell. Environment hosts load this file, so it imports nothing heavy."""
