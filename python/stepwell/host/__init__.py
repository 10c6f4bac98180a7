"""Holds Gymnasium and PettingZoo environments for a Stepwell worker. docs/host-protocol.md has the protocol."""
