# @package hydra.sweeper.params
# Paper 1, Tables 1, 3 and 4: every method with 1%, 10% and all of the labels.
+experiment: scratch,tf,jigsaw,rotation,tf_jigsaw,tf_rotation
label_fraction: 0.01,0.1,1.0
seed: 0,1,2,3,4
pretext_seed: ${seed}
