"""The requests and replies behind each verdict, in the form that the cache keeps them."""
