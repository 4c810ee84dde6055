"""Making a judge agree better with labels. It isn't named `align`, as the function is."""
