"""The learner, the collector, and the trainer that alternates them."""
