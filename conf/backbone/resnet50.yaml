# Paper 1's backbone. weights: timm (its own for the name), random, a file or an address.
name: resnet50.tv_in1k
weights: timm
supervised: ${.name}
pooling: default
