"""`rank`, and the labels that correct it. The tests are in `scoring/comparison/ranking/`."""
