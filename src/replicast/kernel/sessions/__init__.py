"""What a node does for each session in every tick: collecting, delivering and publishing."""
