"""Jobs over whole data sets: prepare, train, tune, evaluate and predict."""
