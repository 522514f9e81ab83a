# About three times as fast as ResNet-50.
name: resnet18.a1_in1k
weights: timm
supervised: ${.name}
pooling: default
