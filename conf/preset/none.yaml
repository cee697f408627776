# @package _global_
# No preset: the project's defaults.
