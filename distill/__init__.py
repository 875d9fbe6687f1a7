"""Training: splits, models, losses, the teacher cache and the trainer."""
