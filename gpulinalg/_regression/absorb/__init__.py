"""Fixed effects, which are taken out of the rows before an ordinary fit, with no dummies built."""
