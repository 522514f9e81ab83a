# Paper 2's backbone, which timm does not carry.
name: resnet50.tv_in1k
weights: https://dl.fbaipublicfiles.com/dino/dino_resnet50_pretrain/dino_resnet50_pretrain.pth
supervised: ${.name}
pooling: default
