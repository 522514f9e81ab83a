"""A labelling campaign: the queries put to a person, and the answers."""
