# @package _global_
pretext: null
