"""Generates valid graphs in both formats, and checks that modelc and the format's interpreter agree on them."""
