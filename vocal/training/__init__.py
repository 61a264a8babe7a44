"""`vocal train` and `vocal distill`: labels, crops and the loop."""
