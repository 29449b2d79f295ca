"""Passes that write a construct in the form that the CPU provider runs fastest."""
