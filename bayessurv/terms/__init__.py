"""Formula terms, each of which builds its design columns or basis for any rows."""
