"""The `fit` job: a search for the best student that meets a budget."""
