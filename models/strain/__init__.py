"""Puts the `modelc` program under strain: with damaged files, and with very deep graphs."""
