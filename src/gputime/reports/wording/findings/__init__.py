"""The sentences of the findings. Each module goes with the one of the same name in analyses/findings/."""
