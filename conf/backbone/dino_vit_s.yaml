# DINO's ViT-S/16.
name: vit_small_patch16_224.dino
weights: timm
supervised: vit_small_patch16_224.augreg_in1k
pooling: default
