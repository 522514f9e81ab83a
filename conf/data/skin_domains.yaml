defaults:
  - /domains@domains: public
  - _self_

_target_: datamodules.sources.domains.read
name: skin_domains
root: data  # holds ham10000/, isic2019/, isic2017/ and archive/
urls: {ham10000: null, isic2019: null, isic2017: null}  # mirrors; null is the distributor's own
download: true
source: H
target: HLH
ssl_domains: [H, HA, HLH, HLP, B, BA, BLH, BLP, M, MA, MLH]
