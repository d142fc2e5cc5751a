"""The updates of the error weights in Konrath (2013), section 6.1.3."""
