"""Models that are learnt from a site's logged calls. Only `fitting` needs more than numpy."""
