_target_: lightning_modules.components.samplers.random
