"""The only code that imports openJiuwen: the slot, the agent loop and the rails."""
