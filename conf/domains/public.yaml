# The 11 domains of Fogelberg et al. 2023, melanoma against nevus. docs/data.md lists the keys.
H: {set: ham10000, one_per_lesion: true, site: body, age_over: 30, ids: null}
HA: {set: ham10000, one_per_lesion: true, site: body, age_up_to: 30, ids: null}
HLH: {set: ham10000, one_per_lesion: true, site: head, age_over: 30, ids: null}
HLP: {set: ham10000, one_per_lesion: true, site: palms, age_over: 30, ids: null}
B: {set: isic2019, origin: BCN, site: body, age_over: 30, ids: null}
BA: {set: isic2019, origin: BCN, site: body, age_up_to: 30, ids: null}
BLH: {set: isic2019, origin: BCN, site: head, age_over: 30, ids: null}
BLP: {set: isic2019, origin: BCN, site: palms, age_over: 30, ids: null}
M: {set: isic2019, origin: MSK, site: body, age_over: 30, approximate: true, ids: null}
MA: {set: isic2019, origin: MSK, site: body, age_up_to: 30, approximate: true, ids: null}
MLH: {set: isic2019, origin: MSK, site: head, age_over: 30, approximate: true, ids: null}

# Whole sets, to pretrain on one and test on the other.
isic2017: {set: isic2017, against: all}
isic2019: {set: isic2019, against: all}
