_target_: datamodules.views.plain.AugmentedViews
size: ${image_size}
scale: [0.5, 1.0]
jitter: [0.2, 0.2, 0.2, 0.02]  # brightness, contrast, saturation, hue
