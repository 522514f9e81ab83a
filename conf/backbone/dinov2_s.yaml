# DINOv2's ViT-S/14. There are no supervised weights of this architecture.
name: vit_small_patch14_dinov2.lvd142m
weights: timm
supervised: null
pooling: token_and_mean
