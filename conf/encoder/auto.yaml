# The family's encoder: see conf/family/.
_target_: auto
