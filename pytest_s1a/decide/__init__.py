"""Who takes a chat turn, and the reply if it is the decision model. It knows no framework, no server and no pytest."""
