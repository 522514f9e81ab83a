_target_: datamodules.sources.isic2017.read
name: isic2017
root: data/isic2017
url: null  # a mirror's base address; null is the ISIC's own
download: true
source: isic2017
target: null
ssl_domains: []
