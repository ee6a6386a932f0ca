"""Element types, facts about them, and the methods that `Tensor` gets from Python."""
