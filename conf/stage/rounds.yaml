# The active loop's own settings.
rounds: 10
labels_per_round: 10
sampler: ${sampler}
test_share: 0.2  # of a person's queries, drawn at random from the test part
warm_start: true  # go on from the last round; false starts each from the model before round 1
