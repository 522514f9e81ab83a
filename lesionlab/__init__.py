"""Train skin-lesion classifiers from few labels and adapt them to a new clinic."""
