"""Best fits, modes, samplers and evidences."""
