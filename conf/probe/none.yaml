# @package _global_
probe: null
