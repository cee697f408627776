# The encoder that the papers use for the family: see conf/family/.
_target_: paper
