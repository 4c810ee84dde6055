"""An audit as tables of text, which the terminal, the page and notebooks each draw."""
