"""From readings to verdicts: the network, calibration, policy and the model folder."""
