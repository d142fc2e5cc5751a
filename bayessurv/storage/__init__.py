"""Converts between draws and a DataTree, and saves, migrates and exports fits."""
