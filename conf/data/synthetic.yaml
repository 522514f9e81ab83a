_target_: datamodules.sources.synthetic.read
name: synthetic
root: ${cache_dir}/synthetic
lesions: 240  # in each domain
pixels: 96  # the images' height
domains:
  studio: {prevalence: 0.3, tint: [0, 0, 0], noise: 0.01}
  warm: {prevalence: 0.3, tint: [0.08, 0.0, -0.1], noise: 0.01}
  grainy: {prevalence: 0.4, tint: [-0.08, -0.08, -0.04], noise: 0.04}
source: studio
target: warm
ssl_domains: [studio, warm, grainy]
