"""Physical constants that several hazards share, in SI units."""

GRAVITY = 9.81
