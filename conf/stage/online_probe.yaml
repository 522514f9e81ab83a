_target_: callbacks.online_probe.OnlineProbe
times: ${budget.probe.times}
images: ${budget.probe.images}  # at most, of the training and of the validation set
c: 0.01
