# @package hydra.sweeper.params
# Paper 2, Figure 2: supervised, DINO and retrained DINO features. Each job scores every domain.
+experiment: sl_probe,dino_probe,dino_retrain
protocol: transductive
