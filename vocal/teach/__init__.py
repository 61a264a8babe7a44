"""`vocal teach`: a local page on which a person teaches a detector their own classes."""
