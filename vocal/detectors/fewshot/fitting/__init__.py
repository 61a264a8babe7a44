"""From a support set to the heads of a bank. Start at `fit_bank.py`."""
