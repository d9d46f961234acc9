"""Classic problems. Each is a function from its parameters to a model; `registry` gives it an id."""
