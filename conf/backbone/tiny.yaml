# A very small ResNet that needs no download, for trying things out.
name: test_resnet
weights: random
supervised: ${.name}
pooling: default
