"""Puts the `modelc` program under strain: with damaged files, graphs past its limits, and very deep ones."""
